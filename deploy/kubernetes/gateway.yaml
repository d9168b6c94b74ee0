apiVersion: apps/v1
kind: StatefulSet
metadata: {name: gateway}
spec:
  serviceName: gateway
  replicas: 2
  selector: {matchLabels: {role: gateway}}
  template:
    metadata: {labels: {role: gateway}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {role: gateway}}}
      containers:
        - name: main
          args: [gateway, /data]
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: GAPLESS_GATEWAY__CONTROL, value: "$(POD).gateway:17006"}
            - {name: GAPLESS_GATEWAY__METRICS, value: "$(POD).gateway:17001"}
          ports:
            - {name: metrics, containerPort: 17001}
            - {name: orders, containerPort: 17000}
            - {name: fix, containerPort: 17020}
          resources: {requests: {cpu: 1, memory: 1Gi}}
      volumes: [{name: data, emptyDir: {}}]
---
# Gives each pod its name, ready or not.
apiVersion: v1
kind: Service
metadata: {name: gateway}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {role: gateway}}
---
apiVersion: v1
kind: Service
metadata: {name: orders}
spec:
  selector: {role: gateway}
  sessionAffinity: ClientIP # an account's connections belong on one gateway
  ports:
    - {name: orders, port: 17000}
    - {name: fix, port: 17020}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: gateway}
spec: {maxUnavailable: 1, selector: {matchLabels: {role: gateway}}}
