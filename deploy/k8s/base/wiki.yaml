apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: wiki}
spec:
  accessModes: [ReadWriteMany]
  # The dumps, the stores, and a second copy of one while it is rebuilt.
  resources:
    requests: {storage: 400Gi}
---
# Builds /wiki/LANG.db from each folder /wiki/dumps/LANG. docs/kubernetes.md says how to bring them.
apiVersion: batch/v1
kind: Job
metadata: {name: wiki-import}
spec:
  backoffLimit: 2
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {app.kubernetes.io/name: rdvi-wiki-import}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # A Service would otherwise add variables such as RDVI_PORT, which are settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: import
          image: rdvi-worker
          command: [sh, -ec]
          args:
            - |
              until [ -f /wiki/dumps/complete ]; do echo "waiting for /wiki/dumps/complete"; sleep 15; done
              for dump in /wiki/dumps/*/; do
                lang=`basename "$dump"`
                rdvi wiki import "$dump" --lang "$lang" --store "/wiki/$lang.db"
              done
              rm /wiki/dumps/complete
          env:
            - {name: SQLITE_TMPDIR, value: /wiki}
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: wiki, mountPath: /wiki}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: wiki, persistentVolumeClaim: {claimName: wiki}}
        - {name: tmp, emptyDir: {}}
