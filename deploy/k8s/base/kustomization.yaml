apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rdvi
resources:
  - namespace.yaml
  - wiki.yaml
  - worker.yaml
  - triton.yaml
  - scaling.yaml
  - network.yaml
configMapGenerator:
  - name: rdvi
    literals:
      - RDVI_BROKER=kafka.kafka.svc:9092
      - RDVI_GROUP=rdvi
      - RDVI_COMMENTS_TOPIC=comments
      - RDVI_TRITON=triton:8001
      - RDVI_WIKI=/wiki/zh.db,/wiki/en.db
      - RDVI_PROBE_HOST=0.0.0.0
      - RDVI_PROBE_PORT=9100
images:
  - {name: rdvi-worker, newTag: 0.4.0}
  - {name: rdvi-triton, newTag: 0.4.0}
