# The redundant exchange on one machine, each container with its own disk: see docs/deploy.md.
name: gapless-redundant

x-container: &container
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  stop_grace_period: 30s
  restart: unless-stopped
  logging:
    driver: json-file
    options: {max-size: 20m}
  # A stopped container's name is passed on to outside servers. Waiting for them would delay the failover.
  dns_opt: ["timeout:1", "attempts:1"]
  dns_search: ["."]

x-etcd: &etcd
  <<: *container
  image: ${ETCD_IMAGE:-quay.io/coreos/etcd:v3.5.21}
  entrypoint: [etcd]
  depends_on: {certificate: {condition: service_completed_successfully}}
  networks: [inside]

x-etcd-settings: &etcd-settings
  ETCD_DATA_DIR: /etcd/data
  ETCD_LISTEN_CLIENT_URLS: https://0.0.0.0:2379
  ETCD_LISTEN_PEER_URLS: https://0.0.0.0:2380
  ETCD_INITIAL_CLUSTER: a=https://etcd-a:2380,b=https://etcd-b:2380,c=https://etcd-c:2380
  ETCD_HEARTBEAT_INTERVAL: "50"
  ETCD_ELECTION_TIMEOUT: "500"
  ETCD_PRE_VOTE: "true"
  ETCD_AUTO_COMPACTION_RETENTION: 1h
  ETCD_CERT_FILE: /tls/etcd.pem
  ETCD_KEY_FILE: /tls/etcd.pem
  ETCD_TRUSTED_CA_FILE: /tls/etcd.crt
  ETCD_CLIENT_CERT_AUTH: "true"
  ETCD_PEER_CERT_FILE: /tls/etcd.pem
  ETCD_PEER_KEY_FILE: /tls/etcd.pem
  ETCD_PEER_TRUSTED_CA_FILE: /tls/etcd.crt
  ETCD_PEER_CLIENT_CERT_AUTH: "true"

x-role: &role
  <<: *container
  image: ${GAPLESS_IMAGE:-gapless}
  # Neither of these may depend on the other: podman cannot start what depends on a chain of ended containers.
  depends_on:
    init: {condition: service_completed_successfully}
    certificate: {condition: service_completed_successfully}

# A name that ends in -inside is a container's address on the internal network.
# Each engine and gateway names itself below. The others find the leader in etcd.
x-settings: &settings
  GAPLESS_TOPOLOGY: split
  GAPLESS_ACK: standby
  GAPLESS_CLUSTER__ETCD: https://etcd-a:2379,https://etcd-b:2379,https://etcd-c:2379
  GAPLESS_CLUSTER__ETCD_CA: /tls/etcd.pem
  GAPLESS_CLUSTER__ETCD_CERTIFICATE: /tls/etcd.pem
  GAPLESS_STREAM__MODE: unicast
  GAPLESS_ENGINE__METRICS: engine-a-inside:17003
  GAPLESS_ARCHIVER__METRICS: engine-a-inside:17004
  GAPLESS_GATEWAY__METRICS: gateway-a-inside:17001
  GAPLESS_GATEWAY__CONTROL: gateway-a-inside:17006
  GAPLESS_ACCOUNTS__LISTEN: accounts-a:17007
  GAPLESS_ACCOUNTS__METRICS: accounts-a:17008
  GAPLESS_ACCOUNTS__COPIES: accounts-a:17007,accounts-b:17007
  GAPLESS_FEED__GLIMPSE: feed-inside:17014
  GAPLESS_FEED__SOUP: feed-inside:17015
  GAPLESS_FEED__LOOKUPS: feed-inside:17016
  GAPLESS_FEED__CONTROL: feed-inside:17017
  GAPLESS_FEED__METRICS: feed-inside:17019
  GAPLESS_VIEW__METRICS: view-inside:17081
  GAPLESS_WEB__ENABLED: "true"
  GAPLESS_WEB__METRICS: web-a-inside:17091
  GAPLESS_WEB__GATEWAYS: gateway-a-inside:17006,gateway-b-inside:17006

x-health: &health
  interval: 10s
  timeout: 10s
  start_period: 120s

services:
  # Writes gapless.toml and random secrets once. Each role copies them from /shared when it starts.
  init:
    <<: *container
    image: ${GAPLESS_IMAGE:-gapless}
    build:
      context: ../..
      args:
        BASE: ${BASE:-docker.io/library/python:3.11-slim-bookworm}
    restart: "no"
    entrypoint: [sh, -c, "[ -e /data/gapless.toml ] || gapless init /data"]
    healthcheck: {disable: true}
    volumes: ["shared:/data"]
    networks: [inside]

  # etcd answers only those who mount this volume. Its members run as another user, so all who mount it may read it.
  certificate:
    <<: *container
    image: ${GAPLESS_IMAGE:-gapless}
    restart: "no"
    entrypoint: [sh, -c, "sh /certificate.sh /data etcd-a etcd-b etcd-c && chmod -R a+rX /data"]
    healthcheck: {disable: true}
    volumes: ["../etcd-certificate.sh:/certificate.sh:ro", "tls:/data"]
    networks: [inside]

  etcd-a:
    <<: *etcd
    environment:
      <<: *etcd-settings
      ETCD_NAME: a
      ETCD_ADVERTISE_CLIENT_URLS: https://etcd-a:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: https://etcd-a:2380
    volumes: ["tls:/tls:ro", "etcd-a:/etcd"]

  etcd-b:
    <<: *etcd
    environment:
      <<: *etcd-settings
      ETCD_NAME: b
      ETCD_ADVERTISE_CLIENT_URLS: https://etcd-b:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: https://etcd-b:2380
    volumes: ["tls:/tls:ro", "etcd-b:/etcd"]

  etcd-c:
    <<: *etcd
    environment:
      <<: *etcd-settings
      ETCD_NAME: c
      ETCD_ADVERTISE_CLIENT_URLS: https://etcd-c:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: https://etcd-c:2380
    volumes: ["tls:/tls:ro", "etcd-c:/etcd"]

  engine-a:
    <<: *role
    command: [engine, /data]
    environment:
      <<: *settings
      GAPLESS_CLUSTER__LISTEN: engine-a-inside:17009
      GAPLESS_ENGINE__LISTEN: engine-a-inside:17002
      GAPLESS_ENGINE__METRICS: engine-a-inside:17003
      GAPLESS_ARCHIVER__LISTEN: engine-a-inside:17011
      GAPLESS_ARCHIVER__METRICS: engine-a-inside:17004
      GAPLESS_ADMIN__LISTEN: engine-a-inside:17005
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, engine, archiver]}
    volumes: ["shared:/shared:ro", "tls:/tls:ro", "engine-a:/data"]
    networks: {inside: {aliases: [engine-a-inside]}, edge: {}}
    ports: ["127.0.0.1:17005:17005"]

  engine-b:
    <<: *role
    command: [engine, /data]
    environment:
      <<: *settings
      GAPLESS_CLUSTER__LISTEN: engine-b-inside:17009
      GAPLESS_ENGINE__LISTEN: engine-b-inside:17002
      GAPLESS_ENGINE__METRICS: engine-b-inside:17003
      GAPLESS_ARCHIVER__LISTEN: engine-b-inside:17011
      GAPLESS_ARCHIVER__METRICS: engine-b-inside:17004
      GAPLESS_ADMIN__LISTEN: engine-b-inside:17005
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, engine, archiver]}
    volumes: ["shared:/shared:ro", "tls:/tls:ro", "engine-b:/data"]
    networks: {inside: {aliases: [engine-b-inside]}, edge: {}}
    ports: ["127.0.0.1:18005:17005"]

  accounts-a:
    <<: *role
    command: [accounts, /data]
    environment:
      <<: *settings
      GAPLESS_ACCOUNTS__LISTEN: accounts-a:17007
      GAPLESS_ACCOUNTS__METRICS: accounts-a:17008
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, accounts]}
    volumes: ["shared:/shared:ro", "tls:/tls:ro", "accounts-a:/data"]
    networks: [inside]

  accounts-b:
    <<: *role
    command: [accounts, /data]
    environment:
      <<: *settings
      GAPLESS_ACCOUNTS__LISTEN: accounts-b:17007
      GAPLESS_ACCOUNTS__METRICS: accounts-b:17008
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, accounts]}
    volumes: ["shared:/shared:ro", "tls:/tls:ro", "accounts-b:/data"]
    networks: [inside]

  gateway-a:
    <<: *role
    command: [gateway, /data]
    environment:
      <<: *settings
      GAPLESS_GATEWAY__CONTROL: gateway-a-inside:17006
      GAPLESS_GATEWAY__METRICS: gateway-a-inside:17001
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, gateway]}
    volumes: ["shared:/shared:ro", "tls:/tls:ro", "gateway-a:/data"]
    networks: {inside: {aliases: [gateway-a-inside]}, edge: {}}
    ports: ["127.0.0.1:17000:17000", "127.0.0.1:17020:17020"]

  gateway-b:
    <<: *role
    command: [gateway, /data]
    environment:
      <<: *settings
      GAPLESS_GATEWAY__CONTROL: gateway-b-inside:17006
      GAPLESS_GATEWAY__METRICS: gateway-b-inside:17001
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, gateway]}
    volumes: ["shared:/shared:ro", "tls:/tls:ro", "gateway-b:/data"]
    networks: {inside: {aliases: [gateway-b-inside]}, edge: {}}
    ports: ["127.0.0.1:18000:17000", "127.0.0.1:18020:17020"]

  feed:
    <<: *role
    command: [feed, /data]
    environment: *settings
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, feed]}
    volumes: ["shared:/shared:ro", "tls:/tls:ro", "feed:/data"]
    networks: {inside: {aliases: [feed-inside]}, edge: {}}
    ports: ["127.0.0.1:17014:17014", "127.0.0.1:17015:17015", "127.0.0.1:17016:17016"]

  view:
    <<: *role
    command: [view, /data]
    environment: {<<: *settings, GAPLESS_HTTP_HOSTS: localhost}
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, view]}
    volumes: ["shared:/shared:ro", "view:/data"]
    networks: {inside: {aliases: [view-inside]}, edge: {}}
    ports: ["127.0.0.1:17080:17080"]

  web-a:
    <<: *role
    command: [web, /data]
    environment: {<<: *settings, GAPLESS_WEB__METRICS: "web-a-inside:17091", GAPLESS_HTTP_HOSTS: localhost}
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, web]}
    volumes: ["shared:/shared:ro", "tls:/tls:ro", "web-a:/data"]
    networks: {inside: {aliases: [web-a-inside]}, edge: {}}
    ports: ["127.0.0.1:17090:17090"]

  web-b:
    <<: *role
    command: [web, /data]
    environment: {<<: *settings, GAPLESS_WEB__METRICS: "web-b-inside:17091", GAPLESS_HTTP_HOSTS: localhost}
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, web]}
    volumes: ["shared:/shared:ro", "tls:/tls:ro", "web-b:/data"]
    networks: {inside: {aliases: [web-b-inside]}, edge: {}}
    ports: ["127.0.0.1:18090:17090"]

  prometheus:
    <<: *container
    image: ${PROMETHEUS_IMAGE:-docker.io/prom/prometheus:v2.53.0}
    command:
      - --config.file=/etc/gapless/redundant.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
    volumes: ["../prometheus:/etc/gapless:ro", "prometheus:/prometheus"]
    networks: [inside, edge]
    ports: ["127.0.0.1:9090:9090"]

networks:
  inside: {internal: true}
  # A port can be published only from a network that is not internal.
  edge: {}

volumes:
  shared: {}
  tls: {}
  etcd-a: {}
  etcd-b: {}
  etcd-c: {}
  engine-a: {}
  engine-b: {}
  accounts-a: {}
  accounts-b: {}
  gateway-a: {}
  gateway-b: {}
  feed: {}
  view: {}
  web-a: {}
  web-b: {}
  prometheus: {}
