"""Server-sent events."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Generic, Self, TypeVar

import httpx

from ._errors import DisconnectedError, NotFoundError, UnavailableError, refusal
from ._http import HTTP, Call, connected
from .models import Event

T = TypeVar("T")


class Stream(Generic[T]):
    """An iterator over a connection that is already open. Use it in a `with`, or close it."""

    def __init__(self, items: Iterator[T], response: httpx.Response) -> None:
        self._items = items
        self._response = response
        self._closed = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        try:
            if not self._closed:
                return next(self._items)
        except Exception:
            if not self._closed:
                raise
        raise StopIteration

    def close(self) -> None:
        """Also ends a loop that is waiting in another thread."""
        self._closed = True
        if not self._response.is_closed:
            with suppress(OSError):
                self._response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)
        self._response.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def messages(response: httpx.Response) -> Iterator[tuple[str, bytes]]:
    """Yields each event's name and data. httpx's own lines would also end at U+2028 and U+0085 in the data."""
    name, rest = "", b""
    with closing(response), connected():
        for chunk in response.iter_bytes():
            *lines, rest = (rest + chunk).split(b"\n")
            for line in lines:
                kind, _, value = line.partition(b": ")
                if kind == b"event":
                    name = value.decode().strip()
                elif kind == b"data" and name == "error":
                    raise refusal(value)
                elif kind == b"data":
                    yield name, value


class EventStream(Stream[Event]):
    """Connects again whenever it is cut off."""

    def __init__(self, http: HTTP, path: str, after: str | None, last: Callable[[Event], bool]) -> None:
        self._http = http
        self._path = path
        super().__init__(self._follow(last), self._connect(after))

    def _connect(self, cursor: str | None) -> httpx.Response:
        return self._http.send(Call("GET", self._path, query={"follow": True, "cursor": cursor}))

    def _follow(self, last: Callable[[Event], bool]) -> Iterator[Event]:
        while not self._closed:
            cursor = self._response.headers.get("Last-Event-ID")
            with closing(self._response), suppress(DisconnectedError, UnavailableError):
                for _, data in messages(self._response):
                    event = Event.model_validate_json(data)
                    yield event
                    if last(event):
                        return
                    cursor = event.id
            time.sleep(0.25)
            with suppress(NotFoundError):  # The sandbox was deleted meanwhile.
                if not self._closed:
                    self._response = self._connect(cursor)
                    continue
            break
        self._response.close()
