apiVersion: apps/v1
kind: StatefulSet
metadata: {name: etcd}
spec:
  serviceName: etcd
  replicas: 3
  selector: {matchLabels: {role: etcd}}
  template:
    metadata: {labels: {role: etcd}}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {role: etcd}}}
      containers:
        - name: main
          image: quay.io/coreos/etcd:v3.5.21
          command: [etcd]
          readinessProbe: {httpGet: {path: /health, port: health}, periodSeconds: 5, timeoutSeconds: 3}
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: ETCD_NAME, value: "$(POD)"}
            - {name: ETCD_DATA_DIR, value: "/data/etcd"}
            - {name: ETCD_LISTEN_CLIENT_URLS, value: "https://0.0.0.0:2379"}
            - {name: ETCD_LISTEN_PEER_URLS, value: "https://0.0.0.0:2380"}
            - {name: ETCD_ADVERTISE_CLIENT_URLS, value: "https://$(POD).etcd:2379"}
            - {name: ETCD_INITIAL_ADVERTISE_PEER_URLS, value: "https://$(POD).etcd:2380"}
            - name: ETCD_INITIAL_CLUSTER
              value: etcd-0=https://etcd-0.etcd:2380,etcd-1=https://etcd-1.etcd:2380,etcd-2=https://etcd-2.etcd:2380
            - {name: ETCD_HEARTBEAT_INTERVAL, value: "50"}
            - {name: ETCD_ELECTION_TIMEOUT, value: "500"}
            - {name: ETCD_PRE_VOTE, value: "true"}
            - {name: ETCD_AUTO_COMPACTION_RETENTION, value: "1h"}
            - {name: ETCD_LISTEN_METRICS_URLS, value: "http://0.0.0.0:2381"}
            - {name: ETCD_CERT_FILE, value: /tls/etcd.pem}
            - {name: ETCD_KEY_FILE, value: /tls/etcd.pem}
            - {name: ETCD_TRUSTED_CA_FILE, value: /tls/etcd.crt}
            - {name: ETCD_CLIENT_CERT_AUTH, value: "true"}
            - {name: ETCD_PEER_CERT_FILE, value: /tls/etcd.pem}
            - {name: ETCD_PEER_KEY_FILE, value: /tls/etcd.pem}
            - {name: ETCD_PEER_TRUSTED_CA_FILE, value: /tls/etcd.crt}
            - {name: ETCD_PEER_CLIENT_CERT_AUTH, value: "true"}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: health, containerPort: 2381}
          resources: {requests: {cpu: 100m, memory: 128Mi}}
          volumeMounts: [{name: tls, mountPath: /tls, readOnly: true}]
      volumes: [{name: tls, secret: {secretName: etcd, defaultMode: 288}}] # 0440
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
# Gives each pod its name, ready or not.
apiVersion: v1
kind: Service
metadata: {name: etcd}
spec: {clusterIP: None, publishNotReadyAddresses: true, selector: {role: etcd}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: etcd}
spec: {maxUnavailable: 1, selector: {matchLabels: {role: etcd}}}
