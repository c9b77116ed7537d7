"""The benchmark's Python app. Its argument is the megabytes of small records to hold."""

import random
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RECORDS_IN_A_MEGABYTE = 3400
count = int(sys.argv[1]) * RECORDS_IN_A_MEGABYTE if len(sys.argv) > 1 else 0
held = [{"id": i, "name": f"user-{i}", "score": random.random()} for i in range(count)]


class Hello(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")


ThreadingHTTPServer(("", 3000), Hello).serve_forever()
