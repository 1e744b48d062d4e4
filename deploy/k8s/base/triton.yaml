apiVersion: apps/v1
kind: Deployment
metadata: {name: triton}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: rdvi-triton}
  # A rollout needs no spare GPU, and one of at least two replicas goes on serving.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rdvi-triton}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8002"}
    spec:
      # 10 s for its address to leave DNS, and Triton's 30 s for the calls in flight.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      # A Service would otherwise add variables such as RDVI_PORT, which are settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: triton
          image: rdvi-triton
          env:
            # Loaded before the pod is ready.
            - {name: RDVI_LANG, value: "zh,en"}
          ports:
            - {name: http, containerPort: 8000}
            - {name: grpc, containerPort: 8001}
            - {name: metrics, containerPort: 8002}
          startupProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 3
            failureThreshold: 100
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /v2/health/live, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: {command: [sleep, "10"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: 256Mi}}
---
# Headless, since a gRPC connection through a cluster IP would stick to one pod.
apiVersion: v1
kind: Service
metadata: {name: triton}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: rdvi-triton}
  ports:
    - {name: grpc, port: 8001, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: triton}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: rdvi-triton}
