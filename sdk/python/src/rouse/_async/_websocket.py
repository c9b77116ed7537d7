"""A WebSocket that can receive while a send is blocked."""

import socket
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Self

import httpcore
import httpx
from websockets.frames import CloseCode, Frame, Opcode
from websockets.protocol import Protocol, Side, State
from websockets.utils import generate_key

from .._errors import DisconnectedError
from ._http import HTTP, Call
from ._runtime import Lock, Ticker, acquire_if_free

_PART = 256 << 10
_CLOSE_SECONDS = 5
_PING_SECONDS = 20


class WebSocket:
    # The threaded client of websockets cannot receive while a send is blocked, which deadlocks with a peer that
    # answers as it reads. So this class drives the bare protocol over a socket that httpx has opened.

    def __init__(self, response: httpx.Response, peer: str) -> None:
        self._response = response
        self._peer = peer
        self._stream: httpcore.AsyncNetworkStream = response.extensions["network_stream"]
        self._closed = False
        # The locks are taken in this order.
        self._receiving = Lock()  # Guards reads of _stream, _messages and _fragments.
        self._sending = Lock()  # Guards writes to _stream.
        self._framing = threading.Lock()  # Guards _protocol, and is never held while waiting.
        self._messages: deque[str | bytes] = deque()
        self._fragments: list[Frame] = []
        self._protocol = Protocol(Side.CLIENT, state=State.OPEN, max_size=None)
        self._pings = Ticker(_PING_SECONDS, self._ping)

    @classmethod
    async def open(cls, http: HTTP, path: str, query: Mapping[str, object], peer: str) -> Self:
        """peer names the far end in errors."""
        handshake = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
        headers = handshake | {"Sec-WebSocket-Key": generate_key()}
        response = await http.send(Call("GET", path, query=query, headers=headers))
        if response.status_code != httpx.codes.SWITCHING_PROTOCOLS:
            await response.aclose()
            raise DisconnectedError(f"the server answered {response.status_code}, and opened no WebSocket")
        return cls(response, peer)

    async def receive(self) -> str | bytes | None:
        """Returns the next message, or None once this side has closed. It raises if the other side has."""
        async with self._receiving:
            try:
                while not (self._messages or self._closed):
                    self._check_open()
                    await self._read()
                    await self._flush_if_free()  # The protocol may have a pong to send.
            except DisconnectedError:
                self._pings.stop()
                if not self._closed:
                    raise
            return None if self._closed else self._messages.popleft()

    async def _read(self) -> None:
        """The caller holds _receiving."""
        try:
            data = await self._stream.read(_PART)
        except httpcore.NetworkError:
            data = b""
        with self._framing:
            if data:
                self._protocol.receive_data(data)
            else:
                self._protocol.receive_eof()
            events = self._protocol.events_received()
        for frame in events:
            if isinstance(frame, Frame) and frame.opcode in (Opcode.TEXT, Opcode.BINARY, Opcode.CONT):
                self._fragments.append(frame)
                if frame.fin:
                    message = b"".join(fragment.data for fragment in self._fragments)
                    self._messages.append(message.decode() if self._fragments[0].opcode is Opcode.TEXT else message)
                    self._fragments.clear()

    def _check_open(self) -> None:
        if self._protocol.state is not State.OPEN:
            raise DisconnectedError(f"the connection to {self._peer} has ended: {self._protocol.close_rcvd or 'cut'}")

    async def send_bytes(self, data: bytes | bytearray) -> None:
        """Sends data in messages that the server accepts, with no other message between them."""
        async with self._sending:
            for start in range(0, len(data), _PART):
                await self._send(self._protocol.send_binary, bytes(data[start : start + _PART]))

    async def send_text(self, text: str) -> None:
        async with self._sending:
            await self._send(self._protocol.send_text, text.encode())

    async def _send(self, frame: Callable[[bytes], None], data: bytes) -> None:
        """The caller holds _sending."""
        with self._framing:
            self._check_open()
            frame(data)
        await self._flush()

    async def _flush(self) -> None:
        """Writes the frames that are waiting. The caller holds _sending."""
        with self._framing:
            data = b"".join(self._protocol.data_to_send())
        try:
            await self._stream.write(data)
        except httpcore.NetworkError as cause:
            raise DisconnectedError(f"the connection to {self._peer} has ended: {cause}") from cause

    async def _flush_if_free(self) -> None:
        """If a send is under way, the frames that are waiting go with its next one."""
        if await acquire_if_free(self._sending):
            try:
                with suppress(DisconnectedError):  # The next read meets the failure, after the bytes before it.
                    await self._flush()
            finally:
                self._sending.release()

    async def _ping(self) -> None:
        """Keeps a load balancer from closing a silent connection that a reader is waiting on."""
        with self._framing:
            if not self._receiving.locked() or self._protocol.state is not State.OPEN:
                return
            self._protocol.send_ping(b"")
        await self._flush_if_free()

    async def close(self) -> None:
        """Also ends a receive that is waiting."""
        if self._closed:
            return
        self._closed = True
        self._pings.stop()
        # Closing a socket with unread bytes resets it, which can lose what was sent. So wait for the server's close.
        impatience = Ticker(_CLOSE_SECONDS, self._shut_down)
        try:
            with suppress(DisconnectedError):
                async with self._sending:
                    with self._framing:
                        self._check_open()
                        self._protocol.send_close(CloseCode.NORMAL_CLOSURE)
                    await self._flush()
            async with self._receiving:
                while not self._protocol.close_rcvd and self._protocol.state is not State.CLOSED:
                    await self._read()
                    self._messages.clear()
        finally:
            impatience.stop()
            await self._response.aclose()

    async def _shut_down(self) -> None:
        with suppress(OSError):
            self._stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
