# A GPU pod that the DaemonSet can profile. It needs no privilege, and no change to its own image.
# Pod Security "restricted" admits it: the agent comes from an init container, not from the node.
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  restartPolicy: Never
  securityContext:
    runAsNonRoot: true
    runAsUser: 65534 # or any other user but root that your image can run as
    runAsGroup: 65534
    seccompProfile:
      type: RuntimeDefault
  initContainers:
    - name: gputap
      image: gputap:0.1.0
      command: [gputap-copy-agent, /gputap]
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: gputap
          mountPath: /gputap
  containers:
    - name: train
      image: your-image
      env:
        - name: CUDA_INJECTION64_PATH
          value: /gputap/libgputap.so
        - name: NVTX_INJECTION64_PATH
          value: /gputap/libgputap.so
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      resources:
        limits:
          nvidia.com/gpu: "1"
      volumeMounts:
        - name: gputap
          mountPath: /gputap
          readOnly: true
  volumes:
    - name: gputap
      emptyDir: {}
