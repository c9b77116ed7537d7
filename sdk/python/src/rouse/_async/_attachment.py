"""The WebSocket to a process."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Literal, Self

from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import connect

from ._errors import DisconnectedError, InvalidError, refusal
from .models import Exit


@dataclass(frozen=True)
class Output:
    """Some of a command's output. A terminal has only stdout."""

    stream: Literal["stdout", "stderr"]
    data: bytes


class Attachment:
    """A connection to a process. Iterating yields its output until it exits, and closing leaves it running."""

    def __init__(self, url: str, secret: str, offset: int) -> None:
        self.offset = offset
        """That of the next byte of output, from which another attachment can carry on."""
        self.missed = 0
        """How many bytes were no longer kept when their turn came."""
        self.exit: Exit | None = None
        self._open = ExitStack()
        headers = {"Authorization": f"Bearer {secret}"}
        try:
            # A ping's answer would queue behind output that is not being read, and time out.
            self._socket = self._open.enter_context(
                connect(f"ws{url[4:]}?offset={offset}", additional_headers=headers, max_size=None, ping_timeout=None)
            )
        except InvalidStatus as cause:
            raise refusal(bytes(cause.response.body), cause.response.status_code) from None
        except (WebSocketException, OSError) as cause:
            raise DisconnectedError(f"no answer from Rouse: {cause}") from cause

    def __iter__(self) -> Iterator[Output]:
        while self.exit is None:
            try:
                message = self._socket.recv()
            except WebSocketException as cause:
                raise DisconnectedError(f"the connection to the process has ended: {cause}") from cause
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

    def wait(self) -> Exit:
        """Discards the rest of the output, and returns how the process ended."""
        for _ in self:
            pass
        assert self.exit
        return self.exit

    def write(self, data: str | bytes) -> None:
        data, part = data.encode() if isinstance(data, str) else data, 256 << 10
        for start in range(0, len(data), part):
            self._send(data[start : start + part])

    def end_input(self) -> None:
        self._send(json.dumps({"type": "eof"}))

    def resize(self, cols: int, rows: int) -> None:
        self._send(json.dumps({"type": "resize", "cols": cols, "rows": rows}))

    def signal(self, signal: str) -> None:
        """Sends a signal such as INT."""
        self._send(json.dumps({"type": "signal", "signal": signal}))

    def _send(self, message: str | bytes) -> None:
        try:
            self._socket.send(message)
        except WebSocketException as cause:
            raise DisconnectedError(f"the connection to the process has ended: {cause}") from cause

    def close(self) -> None:
        self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
