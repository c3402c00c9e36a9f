# A GPU pod that the DaemonSet can profile. It needs no privilege, and no change to its own image.
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  restartPolicy: Never
  initContainers:
    - name: gputap
      image: gputap:0.1.0
      command: [gputap-copy-agent, /gputap]
      securityContext:
        runAsUser: 65534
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
