apiVersion: apps/v1
kind: Deployment
metadata: {name: triton, namespace: rdvi}
spec:
  template:
    spec:
      # Asking for a GPU is what brings a pod to a GPU node, whatever the cloud labels it.
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: triton
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 8Gi, nvidia.com/gpu: 1}
