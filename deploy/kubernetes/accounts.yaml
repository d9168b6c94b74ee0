apiVersion: apps/v1
kind: StatefulSet
metadata: {name: accounts}
spec:
  serviceName: accounts
  replicas: 2
  selector: {matchLabels: {role: accounts}}
  template:
    metadata: {labels: {role: accounts}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {role: accounts}}}
      containers:
        - name: main
          args: [accounts, /data]
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: GAPLESS_ACCOUNTS__LISTEN, value: "$(POD).accounts:17007"}
            - {name: GAPLESS_ACCOUNTS__METRICS, value: "$(POD).accounts:17008"}
          ports:
            - {name: metrics, containerPort: 17008}
          resources: {requests: {cpu: 500m, memory: 1Gi}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}
---
# Gives each pod its name, ready or not.
apiVersion: v1
kind: Service
metadata: {name: accounts}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {role: accounts}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: accounts}
spec: {maxUnavailable: 1, selector: {matchLabels: {role: accounts}}}
