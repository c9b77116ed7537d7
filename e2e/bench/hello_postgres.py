"""The benchmark's PostgreSQL app, which answers with a row. Its argument is the megabytes of rows to hold."""

import os
import pwd
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import psycopg2

ROWS_IN_A_MEGABYTE = 4200
megabytes = int(sys.argv[1])
settings = f"-c shared_buffers={megabytes + 128}MB -c ssl=off -c fsync=off -c autovacuum=off"
subprocess.run(["pg_ctlcluster", "17", "main", "start", "-o", settings], check=True)
os.seteuid(pwd.getpwnam("postgres").pw_uid)
connection = psycopg2.connect(dbname="postgres")
connection.autocommit = True
cursor = connection.cursor()
cursor.execute(
    """create extension pg_prewarm;
    create unlogged table users (id int primary key, greeting text, about text);
    insert into users select n, 'hello', repeat(md5(n::text), 6) from generate_series(0, %s) n;
    select pg_prewarm('users')""",
    [megabytes * ROWS_IN_A_MEGABYTE],
)
cursor.execute("checkpoint")


class Hello(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        cursor.execute("select greeting from users where id = %s", [megabytes * ROWS_IN_A_MEGABYTE // 2])
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n" + cursor.fetchone()[0].encode())


HTTPServer(("", 3000), Hello).serve_forever()
