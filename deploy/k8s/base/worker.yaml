apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: rdvi-worker}
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: rdvi-worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9100"}
    spec:
      # A stop takes at most 10 s to drain and 5 s to leave the group. A rebalance waits 30 s.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      # A Service would otherwise add variables such as RDVI_PORT, which are settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: rdvi-worker}
      containers:
        - name: worker
          image: rdvi-worker
          args: [worker]
          envFrom:
            - configMapRef: {name: rdvi}
          env:
            - name: RDVI_KAFKA_USERNAME
              valueFrom:
                secretKeyRef: {name: rdvi-kafka, key: username, optional: true}
            - name: RDVI_KAFKA_PASSWORD
              valueFrom:
                secretKeyRef: {name: rdvi-kafka, key: password, optional: true}
          ports:
            - {name: probes, containerPort: 9100}
          # Not /readyz: a restart would not bring Kafka or Triton back.
          startupProbe:
            httpGet: {path: /livez, port: probes}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /livez, port: probes}
            timeoutSeconds: 5
          # A worker is one Python process. Its memory is from the soak in docs/performance.md.
          resources:
            requests: {cpu: "1", memory: 640Mi}
            limits: {cpu: "2", memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: wiki, mountPath: /wiki, readOnly: true}
            - {name: kafka, mountPath: /secrets/kafka, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: live-wiki, mountPath: /opt/models/cache/live-wiki}
      volumes:
        - {name: wiki, persistentVolumeClaim: {claimName: wiki, readOnly: true}}
        - {name: kafka, secret: {secretName: rdvi-kafka, optional: true}}
        # The worker's copy of the stories.
        - {name: tmp, emptyDir: {sizeLimit: 10Gi}}
        - {name: live-wiki, emptyDir: {sizeLimit: 2Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: worker}
spec:
  maxUnavailable: 25%
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: rdvi-worker}
