# Generated from _async/_streams.py by scripts/generate-sdk-types. Do not edit.
"""Answers that are read as they come."""

import socket
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from typing import Generic, Self, TypeVar

import httpx

from .._errors import DisconnectedError, NotFoundError, UnavailableError, refusal
from ..models import Event
from ._http import HTTP, Call, connected
from ._runtime import sleep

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


def body(response: httpx.Response) -> Generator[bytes, None]:
    """Yields a response in parts, and closes it."""
    with closing(response), connected():
        for part in response.iter_bytes():
            yield part


def messages(response: httpx.Response) -> Generator[tuple[str, bytes], None]:
    """Yields each server-sent event's name and data. httpx's own lines would also end at U+2028 and U+0085."""
    name, rest = "", b""
    with closing(body(response)) as parts:
        for part in parts:
            *lines, rest = (rest + part).split(b"\n")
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

    def __init__(self, http: HTTP, path: str, response: httpx.Response, last: Callable[[Event], bool]) -> None:
        super().__init__(self._follow(http, path, last), response)

    @classmethod
    def open(cls, http: HTTP, path: str, after: str | None, last: Callable[[Event], bool]) -> Self:
        return cls(http, path, _follow_from(http, path, after), last)

    def _follow(self, http: HTTP, path: str, last: Callable[[Event], bool]) -> Iterator[Event]:
        while not self._closed:
            cursor = self._response.headers.get("Last-Event-ID")
            with suppress(DisconnectedError, UnavailableError), closing(messages(self._response)) as events:
                for _, data in events:
                    event = Event.model_validate_json(data)
                    yield event
                    if last(event):
                        return
                    cursor = event.id
            sleep(0.25)
            with suppress(NotFoundError):  # The sandbox was deleted meanwhile.
                if not self._closed:
                    self._response = _follow_from(http, path, cursor)
                    continue
            break
        self._response.close()


def _follow_from(http: HTTP, path: str, cursor: str | None) -> httpx.Response:
    return http.send(Call("GET", path, query={"follow": True, "cursor": cursor}))
