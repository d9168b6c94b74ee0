apiVersion: apps/v1
kind: StatefulSet
metadata: {name: view}
spec:
  serviceName: view
  replicas: 1
  selector: {matchLabels: {role: view}}
  template:
    metadata: {labels: {role: view}}
    spec:
      containers:
        - name: main
          args: [view, /data]
          ports:
            - {name: metrics, containerPort: 17081}
            - {name: page, containerPort: 17080}
          resources: {requests: {cpu: 250m, memory: 512Mi}}
      volumes: [{name: data, emptyDir: {}}]
---
# Gives each pod its name, ready or not.
apiVersion: v1
kind: Service
metadata: {name: view}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {role: view}}
---
apiVersion: v1
kind: Service
metadata: {name: market-view}
spec:
  selector: {role: view}
  ports:
    - {name: page, port: 17080}
