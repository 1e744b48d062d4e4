apiVersion: apps/v1
kind: Deployment
metadata: {name: triton, namespace: rdvi}
spec:
  template:
    spec:
      containers:
        - name: triton
          resources:
            # The models start as many threads as this limit has cores.
            requests: {cpu: "2", memory: 3Gi}
            limits: {cpu: "2", memory: 3Gi}
