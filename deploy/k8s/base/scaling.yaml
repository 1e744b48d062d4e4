apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: worker}
spec:
  scaleTargetRef: {name: worker}
  minReplicaCount: 2
  # KEDA also stops at the number of partitions of the one topic named below.
  maxReplicaCount: 32
  advanced:
    horizontalPodAutoscalerConfig:
      # Each change is a rebalance, and a new worker's caches are empty.
      behavior:
        scaleUp: {stabilizationWindowSeconds: 60}
        scaleDown: {stabilizationWindowSeconds: 600}
  triggers:
    - type: kafka
      metadata:
        bootstrapServersFromEnv: RDVI_BROKER
        consumerGroupFromEnv: RDVI_GROUP
        topicFromEnv: RDVI_COMMENTS_TOPIC
        # For each worker. A healthy one has up to 256 records uncommitted.
        lagThreshold: "2000"
        # As the workers do. KEDA's default would not see the backlog of a new group.
        offsetResetPolicy: earliest
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: triton}
spec:
  scaleTargetRef: {name: triton}
  minReplicaCount: 2
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 60
          policies: [{type: Pods, value: 1, periodSeconds: 60}]
        scaleDown: {stabilizationWindowSeconds: 900}
  triggers:
    - type: prometheus
      # It is a mean already, and must not be divided by the replicas.
      metricType: Value
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # Milliseconds that a call waits for the detector.
        threshold: "100"
        query: >-
          sum(rate(nv_inference_queue_duration_us{model="detector"}[2m])) / 1000
          / clamp_min(sum(rate(nv_inference_request_success{model="detector"}[2m])), 0.1)
