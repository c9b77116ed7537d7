"""A TCP connection to a port of a sandbox, over a WebSocket."""

import socket
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Self

import httpcore
import httpx
from websockets.frames import CloseCode, Frame, Opcode
from websockets.protocol import Protocol, Side, State
from websockets.utils import generate_key

from ._errors import DisconnectedError, RouseError
from ._http import HTTP, Call

_PART = 256 << 10
_CLOSE_SECONDS = 5


class Connection:
    """A TCP connection. Iterating yields what the app sends. One thread may receive while another sends."""

    # The threaded client of websockets cannot receive while a send is blocked, which deadlocks with an app that
    # answers as it reads. So this class drives the bare protocol over a socket that httpx has opened.

    def __init__(self, http: HTTP, path: str) -> None:
        handshake = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
        self._response = http.send(Call("GET", path, headers=handshake | {"Sec-WebSocket-Key": generate_key()}))
        if self._response.status_code != httpx.codes.SWITCHING_PROTOCOLS:
            self._response.close()
            raise DisconnectedError(f"the server answered {self._response.status_code}, and opened no WebSocket")
        self._stream: httpcore.NetworkStream = self._response.extensions["network_stream"]
        self._closed = False
        # The locks are taken in this order.
        self._receiving = threading.Lock()  # Guards reads of _stream, _received and _app_ended.
        self._sending = threading.Lock()  # Guards writes to _stream, and _input_ended.
        self._framing = threading.Lock()  # Guards _protocol, and is never held while waiting.
        self._received: deque[bytes] = deque()
        self._app_ended = False
        self._input_ended = False
        self._protocol = Protocol(Side.CLIENT, state=State.OPEN, max_size=None)

    def receive(self) -> bytes:
        """Returns the next bytes, or b"" once the app has ended its stream. A cut raises DisconnectedError."""
        with self._receiving:
            try:
                while not (self._received or self._app_ended or self._closed):
                    self._read()
            except DisconnectedError:
                if not self._closed:
                    raise
            return self._received.popleft() if self._received and not self._closed else b""

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.receive, b"")

    def _read(self) -> None:
        self._check_open()
        self._read_frames()
        # The protocol may have a pong to send. If another thread is sending, the pong goes with its next frame.
        if self._sending.acquire(blocking=False):
            try:
                with suppress(DisconnectedError):  # The next read meets the failure, after the bytes before it.
                    self._flush()
            finally:
                self._sending.release()

    def _read_frames(self) -> None:
        try:
            data = self._stream.read(_PART)
        except httpcore.NetworkError:
            data = b""
        with self._framing:
            if data:
                self._protocol.receive_data(data)
            else:
                self._protocol.receive_eof()
            frames = [event for event in self._protocol.events_received() if isinstance(event, Frame)]
        for frame in frames:
            if frame.opcode is Opcode.TEXT:
                self._app_ended = True
            elif frame.opcode in (Opcode.BINARY, Opcode.CONT) and frame.data and not self._app_ended:
                self._received.append(bytes(frame.data))

    def _check_open(self) -> None:
        if self._protocol.state is not State.OPEN:
            raise DisconnectedError(f"the connection to the port has ended: {self._protocol.close_rcvd or 'cut'}")

    def send(self, data: str | bytes | bytearray) -> None:
        """Sends all of data. It waits while the app is not reading."""
        data = data.encode() if isinstance(data, str) else data
        with self._sending:
            if self._input_ended:
                raise RouseError("nothing can be sent after end_input")
            for start in range(0, len(data), _PART):
                with self._framing:
                    self._check_open()
                    self._protocol.send_binary(bytes(data[start : start + _PART]))
                self._flush()

    def end_input(self) -> None:
        """Ends the stream to the app, which can still answer."""
        with self._sending:
            if not self._input_ended:
                with self._framing:
                    self._check_open()
                    self._protocol.send_text(b'{"type":"eof"}')
                self._flush()
                self._input_ended = True

    def _flush(self) -> None:
        """Writes the frames that are waiting. The caller holds _sending."""
        with self._framing:
            data = b"".join(self._protocol.data_to_send())
        try:
            self._stream.write(data)
        except httpcore.NetworkError as cause:
            raise DisconnectedError(f"the connection to the port has ended: {cause}") from cause

    def close(self) -> None:
        """Also ends a loop that is waiting in another thread."""
        if self._closed:
            return
        self._closed = True
        # Closing a socket with unread bytes resets it, which can lose what was sent. So wait for the server's close.
        impatience = threading.Timer(_CLOSE_SECONDS, self._shut_down)
        impatience.start()
        try:
            with suppress(DisconnectedError), self._sending:
                with self._framing:
                    self._check_open()
                    self._protocol.send_close(CloseCode.NORMAL_CLOSURE)
                self._flush()
            with self._receiving:
                while not self._protocol.close_rcvd and self._protocol.state is not State.CLOSED:
                    self._read_frames()
                    self._received.clear()
        finally:
            impatience.cancel()
            self._response.close()

    def _shut_down(self) -> None:
        with suppress(OSError):
            self._stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
