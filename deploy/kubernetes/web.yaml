apiVersion: apps/v1
kind: StatefulSet
metadata: {name: web}
spec:
  serviceName: web
  replicas: 2
  selector: {matchLabels: {role: web}}
  template:
    metadata: {labels: {role: web}}
    spec:
      containers:
        - name: main
          args: [web, /data]
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: GAPLESS_WEB__METRICS, value: "$(POD).web:17091"}
          ports:
            - {name: metrics, containerPort: 17091}
            - {name: api, containerPort: 17090}
          resources: {requests: {cpu: 500m, memory: 512Mi}}
      volumes: [{name: data, emptyDir: {}}]
---
# Gives each pod its name, ready or not.
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {role: web}}
---
apiVersion: v1
kind: Service
metadata: {name: web-api}
spec:
  selector: {role: web}
  ports:
    - {name: api, port: 17090}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {maxUnavailable: 1, selector: {matchLabels: {role: web}}}
