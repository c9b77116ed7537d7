# Goes over ../compose.yaml, and does with Debian's package what the postgres image does by itself.
services:
  db:
    user: postgres
    stop_signal: SIGINT
    environment:
      PATH: /usr/lib/postgresql/17/bin:/usr/bin
      PGDATA: /var/lib/postgresql/data
    # A new volume is root's, so the data goes in a folder below one that postgres owns already.
    volumes: !override
      - data:/var/lib/postgresql
    command:
      - bash
      - -ec
      - |
        if [ ! -e "$$PGDATA/PG_VERSION" ]; then
          echo "$$POSTGRES_PASSWORD" >/tmp/password
          initdb --pwfile /tmp/password
          rm /tmp/password
          echo 'host all all all scram-sha-256' >>"$$PGDATA/pg_hba.conf"
        fi
        exec postgres -k /tmp -h 0.0.0.0
