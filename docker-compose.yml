# The secrets have no defaults. docs/hosting.md shows how to write them to .env.
name: revbench

x-bench: &bench
  build:
    context: .
    args: {EXTRAS: "${REVBENCH_EXTRAS:-}"}
  # In a container 127.0.0.1 is the container itself. This is the name of the machine that it runs on.
  extra_hosts: ["host.docker.internal:host-gateway"]
  init: true
  restart: unless-stopped
  environment:
    DATABASE_URL: postgresql://revbench:${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}@postgres/revbench
    REDIS_URL: redis://:${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}@redis/0
    REVBENCH_SECRET_KEY: ${REVBENCH_SECRET_KEY:?Set REVBENCH_SECRET_KEY in .env}
    REVBENCH_URL: ${REVBENCH_URL:-http://127.0.0.1:8000}
    REVBENCH_WORKER_ALIVE_FILE: /tmp/worker-alive

services:
  web:
    <<: *bench
    command: [revbench, serve, --host, 0.0.0.0, --no-worker]
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=4)"]
      interval: 10s
      timeout: 5s
      start_period: 60s

  worker:
    <<: *bench
    command: [revbench, worker]
    # The keys of models and memories, a NAME=value to a line. Only the worker calls them.
    env_file: [{path: keys.env, required: false}]
    depends_on:
      web: {condition: service_healthy}  # The web service migrates the database.
    healthcheck:
      test: [CMD-SHELL, "find /tmp/worker-alive -mmin -1 | grep -q ."]
      interval: 20s
      timeout: 5s
      start_period: 60s

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: revbench
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, revbench]
      interval: 5s
      timeout: 5s
      retries: 12

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set REDIS_PASSWORD in .env}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      timeout: 5s
      retries: 12

volumes:
  postgres:
  redis:
