# `docker compose up` trains Pong on a small Ray cluster. See docs/clusters.md.
name: reverie

x-node: &node
  image: reverie:local
  pull_policy: never
  init: true
  shm_size: 2gb
  environment: &environment
    REVERIE_REDIS_URLS: redis://redis:6379
  volumes: [runs:/runs, "secrets:/secrets:ro"]

x-check: &check
  interval: 10s
  timeout: 10s
  start_period: 120s
  start_interval: 2s

# Ray opens a node's metrics port last.
x-node-check: &node-check
  <<: *check
  test: [CMD, python, -c, "import socket; socket.create_connection((socket.gethostname(), 8080))"]

services:
  secrets:
    image: reverie:local
    pull_policy: build
    build:
      context: .
      dockerfile: cluster/deploy/Dockerfile
      args:
        BASE_IMAGE: ${REVERIE_BASE_IMAGE:-python:3.14-slim}
    command: secrets
    network_mode: none
    volumes: [secrets:/secrets]

  head:
    <<: *node
    command: head
    restart: on-failure
    environment:
      <<: *environment
      RAY_PROMETHEUS_HOST: http://prometheus:9090
      RAY_GRAFANA_HOST: DISABLED
    ports: ["127.0.0.1:8265:8265"]
    healthcheck: *node-check
    depends_on: &after-secrets
      secrets: {condition: service_completed_successfully}

  worker:
    <<: *node
    command: worker
    restart: on-failure
    environment:
      REVERIE_WORKER_CPUS: ${REVERIE_WORKER_CPUS:-4}
    deploy: {replicas: 2}
    healthcheck: *node-check
    depends_on:
      head: {condition: service_healthy}

  train:
    <<: *node
    command: train ${REVERIE_TRAIN:-dqn pong --until-score 18}
    environment:
      <<: *environment
      REVERIE_RUN: ${REVERIE_RUN:-pong}
    stop_grace_period: 5m  # for the last checkpoint, and the replay's copy out of Redis
    healthcheck: *node-check
    depends_on:
      head: {condition: service_healthy}
      worker: {condition: service_healthy}
      redis: {condition: service_healthy}

  redis:
    image: ${REVERIE_REDIS_IMAGE:-redis:7.2}
    user: redis
    command: [redis-server, /secrets/redis.conf]
    restart: on-failure
    volumes: [redis:/data, "secrets:/secrets:ro"]
    healthcheck:
      <<: *check
      test: REDISCLI_AUTH=$$(cat /secrets/redis_password) redis-cli ping | grep -q PONG
    depends_on: *after-secrets

  prometheus:
    image: ${REVERIE_PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    user: nobody
    restart: on-failure
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - secrets:/secrets:ro
      - ./cluster/deploy/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
    depends_on: *after-secrets

  grafana:
    image: ${REVERIE_GRAFANA_IMAGE:-grafana/grafana:12.1.0}
    user: "472"
    restart: on-failure
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /secrets/grafana_password
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/reverie.json
      # Each of these would contact another host.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - secrets:/secrets:ro
      - ./cluster/deploy/grafana/datasources.yaml:/etc/grafana/provisioning/datasources/reverie.yaml:ro
      - ./cluster/deploy/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/reverie.yaml:ro
      - ./cluster/deploy/grafana/reverie.json:/etc/grafana/dashboards/reverie.json:ro
    healthcheck:
      <<: *check
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
    depends_on: *after-secrets

volumes: {runs: {}, secrets: {}, redis: {}, prometheus: {}}
