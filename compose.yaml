# A team's install, for a TLS proxy on the same machine to stand in front of. See docs/deploy.md.
name: plangate

x-plangate: &plangate
  build: .
  init: true
  restart: unless-stopped
  env_file: .env
  environment:
    PLANGATE_PUBLIC_URL: ${PLANGATE_PUBLIC_URL:?set it in .env}
    DATABASE_URL: postgresql://plangate:${POSTGRES_PASSWORD:?set it in .env}@postgres/plangate
    CELERY_BROKER_URL: redis://redis:6379/0
  volumes:
    - home:/data
    - ./tools:/tools:ro
    - type: bind
      source: ./plangate.toml
      target: /data/plangate.toml
      read_only: true
      bind: {create_host_path: false} # or Docker would make a folder of that name when the file is missing
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}

services:
  web:
    <<: *plangate
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]

  worker:
    <<: *plangate
    command: [worker]
    deploy: {replicas: 2}
    stop_grace_period: 35s # longer than PLANGATE_GRACE_SECONDS

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: plangate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=plangate]
      interval: 2s
      retries: 30

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""] # it carries only wake-ups, and losing them loses nothing

volumes:
  home:
  database:
