apiVersion: v1
kind: Namespace
metadata:
  name: gapless
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}
---
# Only the public ports are open to other namespaces. Add your Prometheus and your operators here.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: inside}
spec:
  podSelector: {}
  ingress:
    - from: [{podSelector: {}}]
    - ports: [{port: 17000}, {port: 17014}, {port: 17015}, {port: 17016}, {port: 17020}, {port: 17080}, {port: 17090}]
