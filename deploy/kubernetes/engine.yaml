apiVersion: apps/v1
kind: StatefulSet
metadata: {name: engine}
spec:
  serviceName: engine
  replicas: 2
  selector: {matchLabels: {role: engine}}
  template:
    metadata: {labels: {role: engine}}
    spec:
      terminationGracePeriodSeconds: 86400 # how long the hook below may wait
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {role: engine}}}
      containers:
        - name: main
          args: [engine, /data]
          # A rolling update of parallel pods deletes the last pod whether or not the other is ready.
          # So a leader that has no standby in sync goes on serving until it has one to hand over to.
          lifecycle:
            preStop:
              exec:
                command:
                  - python3
                  - -c
                  - |
                    import os, time, urllib.request
                    url = f"http://{os.environ['GAPLESS_ENGINE__METRICS']}/metrics"
                    alone = {"gapless_cluster_leader 1.0", "gapless_cluster_in_sync 0.0"}
                    while alone <= set(urllib.request.urlopen(url, timeout=30).read().decode().splitlines()):
                        time.sleep(1)
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: GAPLESS_CLUSTER__LISTEN, value: "$(POD).engine:17009"}
            - {name: GAPLESS_ENGINE__LISTEN, value: "$(POD).engine:17002"}
            - {name: GAPLESS_ENGINE__METRICS, value: "$(POD).engine:17003"}
            - {name: GAPLESS_ARCHIVER__LISTEN, value: "$(POD).engine:17011"}
            - {name: GAPLESS_ARCHIVER__METRICS, value: "$(POD).engine:17004"}
            - {name: GAPLESS_ADMIN__LISTEN, value: "$(POD).engine:17005"}
          ports:
            - {name: metrics, containerPort: 17003}
            - {name: archiver, containerPort: 17004}
            - {name: admin, containerPort: 17005}
          resources: {requests: {cpu: 2, memory: 2Gi}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 100Gi}}}
---
# Gives each pod its name, ready or not.
apiVersion: v1
kind: Service
metadata: {name: engine}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {role: engine}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: engine}
spec: {maxUnavailable: 1, selector: {matchLabels: {role: engine}}}
