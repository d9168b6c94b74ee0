apiVersion: apps/v1
kind: StatefulSet
metadata: {name: any}
spec:
  # No pod waits for another to be ready: after a stop, only the last leader may be able to lead.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # etcd would read ETCD_PORT and its like as settings
      securityContext:
        runAsNonRoot: true
        runAsUser: 17000
        runAsGroup: 17000
        fsGroup: 17000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: main
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: data, mountPath: /data}]
