services:
  guardcal:
    build: .
    restart: unless-stopped
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      GUARDCAL_DATABASE_URL: postgresql://guardcal@postgres/guardcal
      # Apart from the URL, so that any character may be in it.
      PGPASSWORD: ${POSTGRES_PASSWORD:-guardcal}
      # Safe only while the port above is published on loopback. Set an admin key to go further.
      GUARDCAL_ALLOW_NO_AUTH: "true"
      GUARDCAL_ADMIN_KEY: ${GUARDCAL_ADMIN_KEY:-}
      GUARDCAL_PUBLIC_URL: ${GUARDCAL_PUBLIC_URL:-http://127.0.0.1:8000}
      GUARDCAL_CHANNELS: ${GUARDCAL_CHANNELS:-}
      GUARDCAL_WEBHOOK_URL: ${GUARDCAL_WEBHOOK_URL:-}
      GUARDCAL_WEBHOOK_SECRET: ${GUARDCAL_WEBHOOK_SECRET:-}
    stop_grace_period: 40s
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: guardcal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-guardcal}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while the image first sets up, a temporary server answers on the socket alone.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "guardcal"]
      interval: 2s
      retries: 30

volumes:
  postgres:
