apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata: {name: kafka, namespace: rdvi}
spec:
  secretTargetRef:
    - {parameter: username, name: rdvi-kafka, key: username}
    - {parameter: password, name: rdvi-kafka, key: password}
    - {parameter: ca, name: rdvi-kafka, key: ca}
