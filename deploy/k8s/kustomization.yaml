# The GPU deployment. cpu/ is the same without GPUs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [base]
patches:
  - path: gpu.yaml
