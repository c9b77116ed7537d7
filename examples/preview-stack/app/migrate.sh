#!/bin/sh
# Brings the database up to date. It can be run again.
exec psql -q -v ON_ERROR_STOP=1 -v "url=$ROUSE_APP_URL" "$DATABASE_URL" <<'SQL'
create table if not exists notes (id serial primary key, body text not null);
insert into notes (body) select 'Welcome to ' || :'url' where not exists (select from notes);
SQL
