FROM debian:13-slim
RUN apt-get update && apt-get install -y --no-install-recommends gunicorn postgresql-client && rm -rf /var/lib/apt/lists/*
COPY app /app
