# The App in production. `querywright setup` writes the env file, to which you add the model's settings:
#   docker compose --file deploy/compose.yaml --env-file ~/.config/querywright/querywright.env up --detach --build
name: querywright

x-querywright: &querywright
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  init: true
  restart: unless-stopped
  depends_on:
    redis:
      condition: service_healthy

x-shared-settings: &shared-settings
  QUERYWRIGHT_REDIS_URL: redis://:${REDIS_PASSWORD:?}@redis:6379
  QUERYWRIGHT_OWNERS:

services:
  # It faces the internet, so it holds neither the App's key nor the model's.
  receiver:
    <<: *querywright
    command: [serve, --no-worker, --host, 0.0.0.0]
    environment:
      <<: *shared-settings
      QUERYWRIGHT_WEBHOOK_SECRET: ${QUERYWRIGHT_WEBHOOK_SECRET:?}
    ports:
      - 127.0.0.1:8000:8000 # For a proxy that ends TLS and passes on only /webhook.
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges:true
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 15s

  worker:
    <<: *querywright
    deploy:
      replicas: ${WORKERS:-2}
    # The mounted key is readable only by its owner on the host. Root copies it, and then stops being root.
    user: root
    entrypoint:
      - sh
      - -ec
      - |
        install --owner querywright --mode 400 /run/secrets/app_key "$$QUERYWRIGHT_PRIVATE_KEY_FILE"
        exec setpriv --reuid querywright --regid querywright --init-groups querywright "$$@"
      - entrypoint
    command: [worker]
    secrets: [app_key]
    environment: # A name without a value is passed on if it is set.
      <<: *shared-settings
      QUERYWRIGHT_APP_ID: ${QUERYWRIGHT_APP_ID:?}
      QUERYWRIGHT_PRIVATE_KEY_FILE: /run/app.pem
      GITHUB_API_URL:
      GITHUB_SERVER_URL:
      OPENAI_API_KEY:
      OPENAI_BASE_URL:
      QUERYWRIGHT_MODEL:
      QUERYWRIGHT_FALLBACK_MODELS:
      QUERYWRIGHT_API:
      QUERYWRIGHT_PRICE:
      QUERYWRIGHT_CONTEXT_WINDOW:
      QUERYWRIGHT_JOBS:
      QUERYWRIGHT_MAX_COST:
      QUERYWRIGHT_MAX_SECONDS:
      QUERYWRIGHT_MAX_STEPS:
      QUERYWRIGHT_MAX_ROUNDS:
      QUERYWRIGHT_MAX_DAILY_COST:
      QUERYWRIGHT_REQUIRE_MENTION:
      QUERYWRIGHT_FAIL_ON:
      QUERYWRIGHT_KEEP_DAYS:
      QUERYWRIGHT_SETUP_HOSTS:
      QUERYWRIGHT_CONDA_CHANNEL:
      QUERYWRIGHT_ENVIRONMENTS:
      QUERYWRIGHT_DOCS_URL:
    volumes:
      - state:/var/lib/querywright # Also the cache, with each project's PostgreSQL, Python and packages.
    shm_size: 8gb # Private databases are kept in memory where there is room.
    # bubblewrap makes namespaces, mounts folders and mounts a new /proc. Docker's defaults forbid one of these each.
    security_opt:
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
      - no-new-privileges:true
    stop_grace_period: 45s # A worker hands its rounds over within 30 s.

  redis:
    image: redis:7.2-alpine
    # Whoever can write to the queue can start rounds, so it has a password even on this network.
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction, --requirepass, "${REDIS_PASSWORD:?}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    volumes:
      - queue:/data
    restart: unless-stopped
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

secrets:
  app_key:
    file: ${QUERYWRIGHT_PRIVATE_KEY_FILE:?}

volumes:
  queue:
  state:
