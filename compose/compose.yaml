# In this folder: ./make-env && docker compose up --build --detach
# Every port is published on loopback only, and no password has a default. See docs/operating.md.

x-broker: &broker
  DUELINE_BROKER: amqp://dueline:${RABBITMQ_PASSWORD:?run ./make-env first}@rabbitmq/dueline

x-dueline: &dueline
  build:
    context: ..
    dockerfile: compose/Dockerfile
  init: true

x-node: &node
  <<: *dueline
  command: [serve]
  environment:
    <<: *broker
    DUELINE_STORE: postgresql://dueline:${POSTGRES_PASSWORD:?run ./make-env first}@postgres/dueline
    DUELINE_HTTP: 0.0.0.0:9470
    DUELINE_TOKEN: ${DUELINE_TOKEN:?run ./make-env first}
    DUELINE_LOG_FORMAT: json
    # Optional, and a secret: put it in .env. Both nodes call it, so it goes silent only if neither can start runs.
    DUELINE_HEARTBEAT_URL: ${DUELINE_HEARTBEAT_URL:-}
  depends_on:
    rabbitmq: { condition: service_healthy }
    postgres: { condition: service_healthy }
  healthcheck:
    # A proxy that Docker passes to its containers must not be asked for the container's own port.
    test:
      - CMD
      - python
      - -c
      - from urllib.request import *; build_opener(ProxyHandler({})).open('http://127.0.0.1:9470/readyz')
    interval: 5s
    timeout: 5s
    start_period: 60s
  restart: unless-stopped

services:
  rabbitmq:
    image: rabbitmq:4.2-management
    # RabbitMQ files its data under its host's name, so a new name would look like an empty broker.
    hostname: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: dueline
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?run ./make-env first}
      RABBITMQ_DEFAULT_VHOST: dueline
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    healthcheck:
      # Not rabbitmq-diagnostics: run early as root, it leaves an Erlang cookie that the server cannot read.
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/5672"]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: dueline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run ./make-env first}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that runs during the first set-up listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=dueline]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  node-1:
    <<: *node
    ports: ["127.0.0.1:9470:9470"]

  node-2:
    <<: *node
    ports: ["127.0.0.1:9471:9470"]

  # Applies schedules.toml, and exits.
  apply:
    <<: *dueline
    command: [apply, /etc/dueline/schedules.toml]
    environment: *broker
    volumes: ["./schedules.toml:/etc/dueline/schedules.toml:ro"]
    depends_on:
      node-1: { condition: service_healthy }

  worker:
    <<: *dueline
    command: [worker, /etc/dueline/schedules.toml]
    environment: *broker
    volumes: ["./schedules.toml:/etc/dueline/schedules.toml:ro"]
    depends_on:
      rabbitmq: { condition: service_healthy }
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./make-env first}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/dueline.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/dueline.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/dueline.yml:ro
      - ./grafana/dueline.json:/etc/grafana/dashboards/dueline.json:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes:
  rabbitmq:
  postgres:
  prometheus:
  grafana:
