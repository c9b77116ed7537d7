"""A list of notes in PostgreSQL. GET reads them, and POST adds its body."""

import os
import subprocess
from collections.abc import Callable
from typing import Any


def query(sql: str, note: str = "") -> bytes:
    """Run SQL with psql, which spares the example a driver. In the SQL, :'note' is the note, quoted."""
    command = ["psql", "-qAt", "-v", "ON_ERROR_STOP=1", "-v", f"note={note}", os.environ["DATABASE_URL"]]
    return subprocess.run(command, input=sql.encode(), stdout=subprocess.PIPE, check=True).stdout


def app(request: dict[str, Any], start: Callable[..., object]) -> list[bytes]:
    """Answer one WSGI request."""
    if request["REQUEST_METHOD"] == "POST":
        query("insert into notes (body) values (:'note')", request["wsgi.input"].read(1000).decode())
    notes = query("select body from notes order by id")
    start("200 OK", [("Content-Type", "text/plain; charset=utf-8")])
    return [notes]
