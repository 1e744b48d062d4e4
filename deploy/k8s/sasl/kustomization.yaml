# Logs the workers and KEDA in to Kafka, over TLS, with the Secret rdvi-kafka.
# It is not in the base, since KEDA fails on a `tls` key that is missing.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [authentication.yaml]
configMapGenerator:
  - name: rdvi
    namespace: rdvi
    behavior: merge
    literals: [RDVI_KAFKA_SASL=SCRAM-SHA-512]
patches:
  - target: {kind: ScaledObject, name: worker}
    patch: |
      - {op: add, path: /spec/triggers/0/authenticationRef, value: {name: kafka}}
      - {op: add, path: /spec/triggers/0/metadata/sasl, value: scram_sha512}
      - {op: add, path: /spec/triggers/0/metadata/tls, value: enable}
