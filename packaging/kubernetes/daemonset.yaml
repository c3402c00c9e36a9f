# One collector on each GPU node. It needs the Secret gputap-token; see docs/install.md.
apiVersion: v1
kind: Namespace
metadata:
  name: gputap
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gputap
  namespace: gputap
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gputap
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gputap
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        nvidia.com/gpu.present: "true"
      tolerations:
        # Clusters taint their GPU nodes in many ways, such as nvidia.com/gpu and sku=gpu.
        - operator: Exists
      initContainers:
        # For pods that mount the node's copy of the agent, and have no init container for it.
        - name: agent
          image: gputap:0.1.0
          command: [gputap-copy-agent, /agent]
          volumeMounts:
            - name: agent
              mountPath: /agent
      containers:
        - name: collector
          image: gputap:0.1.0
          args:
            - serve
            - --listen=0.0.0.0:9464
            - --token-file=/etc/gputap/token
            - --store=/var/lib/gputap
            - --store-size=1G
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          securityContext:
            # It loads BPF programs, and reads the files of processes in other containers.
            privileged: true
            readOnlyRootFilesystem: true
          ports:
            - name: http
              containerPort: 9464
          livenessProbe:
            httpGet:
              path: /healthz
              port: http
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 200Mi
            limits:
              memory: 2Gi
          volumeMounts:
            - name: token
              mountPath: /etc/gputap
              readOnly: true
            - name: store
              mountPath: /var/lib/gputap
      volumes:
        - name: token
          secret:
            secretName: gputap-token
            defaultMode: 0400
        - name: agent
          hostPath:
            path: /var/lib/gputap-agent
            type: DirectoryOrCreate
        - name: store
          hostPath:
            path: /var/lib/gputap
            type: DirectoryOrCreate
