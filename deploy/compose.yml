# With a headway.toml in the checkout's root:
#   HEADWAY_TOKEN=$(openssl rand -hex 32) docker compose -f deploy/compose.yml up
name: headway

services:
  headway:
    build: ..
    # The same name after a crash lets it take its lease back at once.
    hostname: headway
    init: true
    restart: unless-stopped
    environment:
      HEADWAY_TOKEN: ${HEADWAY_TOKEN:?set a token}
    ports:
      - 127.0.0.1:8460:8460
    volumes:
      - ../headway.toml:/etc/headway/headway.toml:ro
      - store:/var/lib/headway

volumes:
  store:
