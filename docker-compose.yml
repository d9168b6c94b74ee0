# A monitored exchange, one container a role: see docs/deploy.md.
name: gapless

x-container: &container
  image: ${GAPLESS_IMAGE:-gapless}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  stop_grace_period: 30s
  logging: &logging
    driver: json-file
    options: {max-size: 20m}

x-role: &role
  <<: *container
  restart: unless-stopped
  volumes: [data:/data]
  # A stopped container's name is passed on to outside servers. Waiting for them would delay the reconnect.
  dns_opt: ["timeout:1", "attempts:1"]
  dns_search: ["."]

# A name that ends in -inside is a container's address on the internal network.
x-addresses: &addresses
  GAPLESS_TOPOLOGY: split
  GAPLESS_ENGINE__LISTEN: engine-inside:17002
  GAPLESS_ENGINE__METRICS: engine-inside:17003
  GAPLESS_ARCHIVER__LISTEN: engine-inside:17011
  GAPLESS_ARCHIVER__METRICS: engine-inside:17004
  GAPLESS_ADMIN__LISTEN: engine-inside:17005
  GAPLESS_GATEWAY__LISTEN: gateway-inside:17000
  GAPLESS_GATEWAY__METRICS: gateway-inside:17001
  GAPLESS_GATEWAY__CONTROL: gateway-inside:17006
  GAPLESS_FIX__LISTEN: gateway-inside:17020
  GAPLESS_ACCOUNTS__LISTEN: accounts-inside:17007
  GAPLESS_ACCOUNTS__METRICS: accounts-inside:17008
  GAPLESS_FEED__REQUESTS: feed-inside:17013
  GAPLESS_FEED__GLIMPSE: feed-inside:17014
  GAPLESS_FEED__SOUP: feed-inside:17015
  GAPLESS_FEED__LOOKUPS: feed-inside:17016
  GAPLESS_FEED__CONTROL: feed-inside:17017
  GAPLESS_FEED__METRICS: feed-inside:17019
  # The re-request port is not published, so these are the other containers.
  GAPLESS_FEED__REQUEST_NETWORKS: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16
  GAPLESS_VIEW__LISTEN: view-inside:17080
  GAPLESS_VIEW__METRICS: view-inside:17081
  GAPLESS_WEB__ENABLED: "true"
  GAPLESS_WEB__LISTEN: web-inside:17090
  GAPLESS_WEB__METRICS: web-inside:17091

x-health: &health
  interval: 10s
  timeout: 10s
  start_period: 120s

services:
  engine:
    <<: *role
    # The others use the same image. Several builds of one tag would race.
    build:
      context: .
      args:
        BASE: ${BASE:-docker.io/library/python:3.11-slim-bookworm}
    command: [engine, /data]
    environment: {<<: *addresses, GAPLESS_STREAM__INTERFACE: engine-inside}
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, engine, archiver]}
    networks: {inside: {aliases: [engine-inside]}, edge: {}}
    ports: ["127.0.0.1:17005:17005"]

  gateway:
    <<: *role
    command: [gateway, /data]
    environment: {<<: *addresses, GAPLESS_STREAM__INTERFACE: gateway-inside}
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, gateway]}
    networks: {inside: {aliases: [gateway-inside]}, edge: {}}
    ports: ["127.0.0.1:17000:17000", "127.0.0.1:17020:17020"]

  accounts:
    <<: *role
    command: [accounts, /data]
    environment: {<<: *addresses, GAPLESS_STREAM__INTERFACE: accounts-inside}
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, accounts]}
    networks: {inside: {aliases: [accounts-inside]}}

  feed:
    <<: *role
    command: [feed, /data]
    environment: {<<: *addresses, GAPLESS_STREAM__INTERFACE: feed-inside}
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, feed]}
    networks: {inside: {aliases: [feed-inside]}, edge: {}}
    ports: ["127.0.0.1:17014:17014", "127.0.0.1:17015:17015", "127.0.0.1:17016:17016"]

  view:
    <<: *role
    command: [view, /data]
    environment: {<<: *addresses, GAPLESS_STREAM__INTERFACE: view-inside, GAPLESS_HTTP_HOSTS: localhost}
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, view]}
    networks: {inside: {aliases: [view-inside]}, edge: {}}
    ports: ["127.0.0.1:17080:17080"]

  web:
    <<: *role
    command: [web, /data]
    environment: {<<: *addresses, GAPLESS_HTTP_HOSTS: localhost}
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data, web]}
    networks: {inside: {aliases: [web-inside]}, edge: {}}
    ports: ["127.0.0.1:17090:17090"]

  prometheus:
    image: ${PROMETHEUS_IMAGE:-docker.io/prom/prometheus:v2.53.0}
    restart: unless-stopped
    logging: *logging
    command:
      - --config.file=/etc/gapless/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=30d
    volumes: ["./deploy/prometheus:/etc/gapless:ro", "prometheus:/prometheus"]
    networks: [inside, edge]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: ${GRAFANA_IMAGE:-docker.io/grafana/grafana:11.1.0}
    restart: unless-stopped
    logging: *logging
    # Anyone who reaches the port may look, and nobody can log in: there is no password to forget to change.
    environment:
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/gapless/dashboards/gapless.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/gapless/dashboards:ro
    networks: [edge]
    ports: ["127.0.0.1:3000:3000"]

  # A second, whole exchange with its own volume and secrets. Its money is made up, and never meets the real one's.
  sandbox:
    <<: *role
    profiles: [load]
    command: [up, /data]
    environment: &sandbox
      GAPLESS_SANDBOX: "true"
      GAPLESS_ACCOUNTS__HASH_COST: "6"
      GAPLESS_HTTP_HOSTS: sandbox
      GAPLESS_VIEW__WEB_API: "http://{host}:18090" # or its page would send orders to the real exchange
    healthcheck: {<<: *health, test: [CMD, gapless, health, /data]}
    volumes: [sandbox:/data]
    networks: [inside, edge]
    ports: ["127.0.0.1:18000:17000", "127.0.0.1:18020:17020", "127.0.0.1:18080:17080", "127.0.0.1:18090:17090"]

  loadgen:
    <<: *container
    profiles: [load]
    command: [loadgen, /data, --rate=2000, --sleep, --seconds=3600, --reconnect]
    environment: *sandbox
    healthcheck: {disable: true}
    depends_on: {sandbox: {condition: service_healthy}}
    volumes: [sandbox:/data]
    network_mode: service:sandbox

networks:
  inside: {internal: true}
  # A port can be published only from a network that is not internal.
  edge: {}

volumes:
  data: {}
  sandbox: {}
  prometheus: {}
