# Generated from _async/_connection.py by scripts/generate-sdk-types. Do not edit.
"""A TCP connection to a port of a sandbox, over a WebSocket."""

from collections.abc import Iterator
from typing import Self

from .._errors import RouseError
from ._runtime import Lock
from ._websocket import WebSocket


class Connection:
    """A TCP connection. Iterating yields what the app sends. One thread may receive while another sends."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._receiving = Lock()  # Guards _app_ended.
        self._sending = Lock()  # Guards _input_ended.
        self._app_ended = False
        self._input_ended = False

    def receive(self) -> bytes:
        """Returns the next bytes, or b"" once the app has ended its stream. A cut raises DisconnectedError."""
        with self._receiving:
            while not self._app_ended:
                message = self._socket.receive()
                if not isinstance(message, bytes):
                    self._app_ended = True
                elif message:
                    return message
            return b""

    def __iter__(self) -> Iterator[bytes]:
        while data := self.receive():
            yield data

    def send(self, data: str | bytes | bytearray) -> None:
        """Sends all of data. It waits while the app is not reading."""
        with self._sending:
            if self._input_ended:
                raise RouseError("nothing can be sent after end_input")
            self._socket.send_bytes(data.encode() if isinstance(data, str) else data)

    def end_input(self) -> None:
        """Ends the stream to the app, which can still answer."""
        with self._sending:
            if not self._input_ended:
                self._socket.send_text('{"type":"eof"}')
                self._input_ended = True

    def close(self) -> None:
        """Also ends a loop that is waiting in another thread."""
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
