apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all}
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: worker}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: rdvi-worker}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 9100}]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: rdvi-triton}
      ports: [{port: 8001}]
    # Kafka's usual ports, at any address: brokers are often outside the cluster.
    - ports: [{port: 9092, endPort: 9098}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: triton}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: rdvi-triton}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: rdvi-worker}
      ports: [{port: 8001}]
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 8002}]
