"""A TCP connection to a port of a sandbox, over a WebSocket."""

from collections.abc import AsyncIterator
from typing import Self

from .._errors import RouseError
from ._runtime import Lock
from ._websocket import WebSocket


class AsyncConnection:
    """A TCP connection. Iterating yields what the app sends. One task may receive while another sends."""

    def __init__(self, socket: WebSocket) -> None:
        self._socket = socket
        self._receiving = Lock()  # Guards _app_ended.
        self._sending = Lock()  # Guards _input_ended.
        self._app_ended = False
        self._input_ended = False

    async def receive(self) -> bytes:
        """Returns the next bytes, or b"" once the app has ended its stream. A cut raises DisconnectedError."""
        async with self._receiving:
            while not self._app_ended:
                message = await self._socket.receive()
                if not isinstance(message, bytes):
                    self._app_ended = True
                elif message:
                    return message
            return b""

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while data := await self.receive():
            yield data

    async def send(self, data: str | bytes | bytearray) -> None:
        """Sends all of data. It waits while the app is not reading."""
        async with self._sending:
            if self._input_ended:
                raise RouseError("nothing can be sent after end_input")
            await self._socket.send_bytes(data.encode() if isinstance(data, str) else data)

    async def end_input(self) -> None:
        """Ends the stream to the app, which can still answer."""
        async with self._sending:
            if not self._input_ended:
                await self._socket.send_text('{"type":"eof"}')
                self._input_ended = True

    async def close(self) -> None:
        """Also ends a loop that is waiting in another task."""
        await self._socket.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
