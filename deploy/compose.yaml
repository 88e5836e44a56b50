# Two replicas on one Postgres, behind a proxy. See docs/deployment.md.
name: partywall

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: partywall
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password of letters and digits}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the image first starts a server on a socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, partywall]
      interval: 2s
      retries: 30
    restart: unless-stopped

  partywall:
    build: ..
    image: partywall
    pull_policy: build
    command: [serve, --config, /config/partywall.toml]
    environment:
      STORE_URL: postgres://partywall:${POSTGRES_PASSWORD}@postgres/partywall
    volumes:
      # The folder, since `partywall token` replaces the file.
      - ./config:/config:ro
    depends_on:
      postgres:
        condition: service_healthy
    deploy:
      replicas: 2
    # For a coding agent or a tool server on stdio, which needs namespaces of its own:
    # security_opt: [seccomp=./seccomp.json, apparmor=unconfined, systempaths=unconfined]
    init: true
    stop_grace_period: 35s # server.drain_s, and 10 s more
    restart: unless-stopped

  proxy:
    image: nginx:1.28
    ports:
      - 127.0.0.1:7700:80 # It has no TLS, so it is for this machine alone.
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      partywall:
        condition: service_healthy
    restart: unless-stopped

volumes:
  postgres:
