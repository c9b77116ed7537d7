# Generated from _async/_attachment.py by scripts/generate-sdk-types. Do not edit.
"""The WebSocket to a process."""

import json
from collections.abc import Iterator
from typing import Self

from .._commands import Output
from .._errors import DisconnectedError, InvalidError
from ..models import Exit
from ._websocket import WebSocket


class Attachment:
    """A connection to a process. Iterating yields its output until it exits, and closing leaves it running.

    One thread may iterate while another writes.
    """

    def __init__(self, socket: WebSocket, offset: int) -> None:
        self.offset = offset
        """That of the next byte of output, from which another attachment can carry on."""
        self.missed = 0
        """How many bytes were no longer kept when their turn came."""
        self.exit: Exit | None = None
        self._socket = socket

    def __iter__(self) -> Iterator[Output]:
        while self.exit is None:
            message = self._socket.receive()
            if message is None:
                raise DisconnectedError("the attachment was closed before the process ended")
            if isinstance(message, bytes):
                self.offset += len(message) - 1
                yield Output("stderr" if message[0] == 2 else "stdout", message[1:])
                continue
            match json.loads(message):
                case {"type": "offset", "offset": offset}:
                    self.missed += max(offset - self.offset, 0)
                    self.offset = offset
                case {"type": "error", "error": detail}:
                    raise InvalidError(detail, 422, "INVALID_REQUEST")
                case {"type": "exit"}:
                    self.exit = Exit.model_validate_json(message)
                    self.close()

    def wait(self) -> Exit:
        """Discards the rest of the output, and returns how the process ended."""
        for _ in self:
            pass
        assert self.exit
        return self.exit

    def write(self, data: str | bytes) -> None:
        """Sends input. It waits while the process is not reading."""
        self._socket.send_bytes(data.encode() if isinstance(data, str) else data)

    def end_input(self) -> None:
        self._socket.send_text(json.dumps({"type": "eof"}))

    def resize(self, cols: int, rows: int) -> None:
        self._socket.send_text(json.dumps({"type": "resize", "cols": cols, "rows": rows}))

    def signal(self, signal: str) -> None:
        """Sends a signal such as INT."""
        self._socket.send_text(json.dumps({"type": "signal", "signal": signal}))

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
