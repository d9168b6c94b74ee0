# The redundant exchange. It needs the Secrets `gapless` and `etcd`, which you make: see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: gapless
resources: [namespace.yaml, etcd.yaml, engine.yaml, accounts.yaml, gateway.yaml, feed.yaml, view.yaml, web.yaml]

images:
  - {name: gapless, newName: gapless, newTag: "0.2.0"} # newName: where you pushed it

# These override gapless.toml. Each pod names itself in its own file, and finds the leader in etcd.
configMapGenerator:
  - name: settings
    literals:
      - GAPLESS_TOPOLOGY=split
      - GAPLESS_ACK=standby
      - GAPLESS_CLUSTER__ETCD=https://etcd-0.etcd:2379,https://etcd-1.etcd:2379,https://etcd-2.etcd:2379
      - GAPLESS_CLUSTER__ETCD_CA=/tls/etcd.pem
      - GAPLESS_CLUSTER__ETCD_CERTIFICATE=/tls/etcd.pem
      - GAPLESS_STREAM__MODE=unicast
      - GAPLESS_ENGINE__METRICS=engine-0.engine:17003
      - GAPLESS_ARCHIVER__METRICS=engine-0.engine:17004
      - GAPLESS_GATEWAY__METRICS=gateway-0.gateway:17001
      - GAPLESS_GATEWAY__CONTROL=gateway-0.gateway:17006
      - GAPLESS_ACCOUNTS__LISTEN=accounts-0.accounts:17007
      - GAPLESS_ACCOUNTS__METRICS=accounts-0.accounts:17008
      - GAPLESS_ACCOUNTS__COPIES=accounts-0.accounts:17007,accounts-1.accounts:17007
      - GAPLESS_FEED__GLIMPSE=feed-0.feed:17014
      - GAPLESS_FEED__SOUP=feed-0.feed:17015
      - GAPLESS_FEED__LOOKUPS=feed-0.feed:17016
      - GAPLESS_FEED__CONTROL=feed-0.feed:17017
      - GAPLESS_FEED__METRICS=feed-0.feed:17019
      - GAPLESS_VIEW__METRICS=view-0.view:17081
      - GAPLESS_WEB__ENABLED=true
      - GAPLESS_WEB__METRICS=web-0.web:17091
      - GAPLESS_WEB__GATEWAYS=gateway-0.gateway:17006,gateway-1.gateway:17006

patches:
  - {path: every-pod.yaml, target: {kind: StatefulSet}}
  - {path: every-role.yaml, target: {kind: StatefulSet, name: engine|accounts|gateway|feed|view|web}}
