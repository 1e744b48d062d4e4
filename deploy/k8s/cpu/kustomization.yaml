apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base]
images:
  - {name: rdvi-triton, newName: rdvi-triton-cpu}
patches:
  - path: cpu.yaml
