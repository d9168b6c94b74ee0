apiVersion: apps/v1
kind: StatefulSet
metadata: {name: feed}
spec:
  serviceName: feed
  replicas: 1
  selector: {matchLabels: {role: feed}}
  template:
    metadata: {labels: {role: feed}}
    spec:
      containers:
        - name: main
          args: [feed, /data]
          ports:
            - {name: metrics, containerPort: 17019}
            - {name: glimpse, containerPort: 17014}
            - {name: itch, containerPort: 17015}
            - {name: lookups, containerPort: 17016}
          resources: {requests: {cpu: 500m, memory: 1Gi}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
---
# Gives each pod its name, ready or not.
apiVersion: v1
kind: Service
metadata: {name: feed}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {role: feed}}
---
apiVersion: v1
kind: Service
metadata: {name: market-data}
spec:
  selector: {role: feed}
  ports:
    - {name: glimpse, port: 17014}
    - {name: itch, port: 17015}
    - {name: lookups, port: 17016}
