apiVersion: v1
kind: Namespace
metadata:
  name: rdvi
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
