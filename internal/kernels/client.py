"""Passes one request to the kernel server, and prints its answer. It starts the server if none is running.

Standard input is the request on one line, and then the server's source.
"""

import fcntl
import json
import os
import socket
import sys

FOLDER = "/run/rouse-code"
SOCKET = FOLDER + "/socket"
NO_JUPYTER = 127


def connect() -> socket.socket:
    server = socket.socket(socket.AF_UNIX)
    server.connect(SOCKET)
    return server


def start_server(source: bytes) -> None:
    import importlib.util
    import subprocess

    if importlib.util.find_spec("jupyter_client") is None:
        sys.exit(NO_JUPYTER)
    with open(FOLDER + "/server.py", "wb") as program:
        program.write(source)
    if os.path.exists(SOCKET):
        os.remove(SOCKET)
    with socket.socket(socket.AF_UNIX) as listener, open(FOLDER + "/log", "w") as log:
        listener.bind(SOCKET)
        listener.listen(128)
        # When a caller hangs up, the agent kills every process that it can trace to this one. So the server gets
        # another parent, a session of its own, and an environment without this command's mark.
        env = {name: value for name, value in os.environ.items() if name != "SANDBOX_COMMAND_ID"}
        if os.fork() == 0:
            command = [sys.executable, "-I", program.name]
            subprocess.Popen(command, stdin=listener.fileno(), stdout=log, stderr=log, env=env, start_new_session=True)
            os._exit(0)
        os.wait()


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    request["environ"] = dict(os.environ)
    os.makedirs(FOLDER, mode=0o700, exist_ok=True)
    with open(FOLDER + "/lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            server = connect()
        except (FileNotFoundError, ConnectionRefusedError):
            start_server(sys.stdin.buffer.read())
            server = connect()
    server.sendall(json.dumps(request).encode() + b"\n")
    while data := server.recv(1 << 16):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
