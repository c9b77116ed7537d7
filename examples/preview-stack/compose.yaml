services:
  web:
    image: ${WEB_IMAGE:?set it to the image of the pull request}
    working_dir: /app
    command: gunicorn --bind 0.0.0.0:8000 notes:app
    user: www-data
    environment:
      DATABASE_URL: postgresql://postgres:${DB_PASSWORD:-preview}@db/postgres
    ports:
      - "8000:8000"
    depends_on:
      db:
        condition: service_healthy
    mem_limit: 256m

  db:
    image: ${DB_IMAGE:-postgres:17}
    environment:
      POSTGRES_PASSWORD: ${DB_PASSWORD:-preview}
    expose:
      - "5432"
    volumes:
      - data:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]

volumes:
  data:
