"""The WebSocket to a process."""

import json
from collections.abc import AsyncIterator
from typing import Self

from .._commands import Output
from .._errors import DisconnectedError, InvalidError
from ..models import Exit
from ._websocket import WebSocket


class AsyncAttachment:
    """A connection to a process. Iterating yields its output until it exits, and closing leaves it running.

    One task may iterate while another writes.
    """

    def __init__(self, socket: WebSocket, offset: int) -> None:
        self.offset = offset
        """That of the next byte of output, from which another attachment can carry on."""
        self.missed = 0
        """How many bytes were no longer kept when their turn came."""
        self.exit: Exit | None = None
        self._socket = socket

    async def __aiter__(self) -> AsyncIterator[Output]:
        while self.exit is None:
            message = await self._socket.receive()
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
                    await self.close()

    async def wait(self) -> Exit:
        """Discards the rest of the output, and returns how the process ended."""
        async for _ in self:
            pass
        assert self.exit
        return self.exit

    async def write(self, data: str | bytes) -> None:
        """Sends input. It waits while the process is not reading."""
        await self._socket.send_bytes(data.encode() if isinstance(data, str) else data)

    async def end_input(self) -> None:
        await self._socket.send_text(json.dumps({"type": "eof"}))

    async def resize(self, cols: int, rows: int) -> None:
        await self._socket.send_text(json.dumps({"type": "resize", "cols": cols, "rows": rows}))

    async def signal(self, signal: str) -> None:
        """Sends a signal such as INT."""
        await self._socket.send_text(json.dumps({"type": "signal", "signal": signal}))

    async def close(self) -> None:
        await self._socket.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
