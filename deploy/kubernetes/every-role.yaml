apiVersion: apps/v1
kind: StatefulSet
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: main
          image: gapless
          envFrom: [{configMapRef: {name: settings}}]
          # Only a stuck loop restarts a role. One that waits for a leader, or copies a journal, is alive.
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
            terminationGracePeriodSeconds: 30
          # A standby is ready once it is in sync, so a drain never takes the only whole journal.
          # A failover is over before a gateway has failed three times.
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 2
            failureThreshold: 3
          volumeMounts:
            - {name: shared, mountPath: /shared, readOnly: true}
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: shared, secret: {secretName: gapless, defaultMode: 288}} # 0440
        - {name: tls, secret: {secretName: etcd, defaultMode: 288}}
        - {name: tmp, emptyDir: {}}
