name: gatehouse

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']

services:
  gatehouse:
    <<: *confined
    build: ../..
    read_only: true
    environment:
      PUBLIC_URL: ${PUBLIC_URL:?set it in .env}
      ISSUER: ${ISSUER:?set it in .env}
      UPSTREAM_URL: ${UPSTREAM_URL:?set it in .env}
      GATEHOUSE_SECRET: ${GATEHOUSE_SECRET:?set it in .env}
      REDIS_URL: redis://:${VALKEY_PASSWORD:?set it in .env}@valkey:6379
    ports: ['127.0.0.1:8080:8080']
    volumes:
      # The folder, because a file that is mounted alone goes stale when an editor replaces it.
      - ./config:/etc/gatehouse:ro
      - gatehouse:/var/lib/gatehouse
      # The process.root of upstreams that are commands.
      - homes:/var/lib/gatehouse-homes
    networks: [default, store, monitoring]
    # Calls in flight get limits.shutdownTimeout, which is 25s.
    stop_grace_period: 35s
    depends_on:
      valkey: { condition: service_healthy }

  valkey:
    <<: *confined
    image: valkey/valkey:9.0
    user: valkey
    read_only: true
    command:
      - valkey-server
      - --appendonly
      - 'yes'
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${VALKEY_PASSWORD:?set it in .env}
    environment:
      REDISCLI_AUTH: ${VALKEY_PASSWORD:?set it in .env}
    healthcheck:
      test: valkey-cli ping | grep -q PONG
      interval: 5s
    volumes: ['valkey:/data']
    networks: [store]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    ports: ['127.0.0.1:9090:9090']
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../helm/gatehouse/files/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    networks: [monitoring]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
    ports: ['127.0.0.1:3000:3000']
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/gatehouse.yml:ro
      - ../helm/gatehouse/files/dashboard.json:/etc/grafana/dashboards/gatehouse.json:ro
      - grafana:/var/lib/grafana
    networks: [monitoring]

networks:
  store: { internal: true }
  monitoring: {}

volumes:
  gatehouse: {}
  homes: {}
  valkey: {}
  prometheus: {}
  grafana: {}
