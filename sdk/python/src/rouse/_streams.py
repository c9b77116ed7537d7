"""Server-sent events."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from typing import Generic, Self, TypeVar

import httpx

from ._errors import DisconnectedError, NotFoundError, UnavailableError, refusal
from ._http import HTTP, Call, connected
from .models import Event

T = TypeVar("T")


class Stream(Generic[T]):
    """An iterator over a connection that is already open. Use it in a `with`, or close it."""

    def __init__(self, items: Generator[T, None, None], response: httpx.Response) -> None:
        self._items = items
        self._response = response

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> T:
        return next(self._items)

    def close(self) -> None:
        self._items.close()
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


def follow_events(http: HTTP, path: str, after: str | None, last: Callable[[Event], bool]) -> Stream[Event]:
    def connect(cursor: str | None) -> httpx.Response:
        return http.send(Call("GET", path, query={"follow": True, "cursor": cursor}))

    def events(response: httpx.Response, cursor: str | None) -> Generator[Event, None, None]:
        while True:
            with closing(response), suppress(DisconnectedError, UnavailableError):
                for _, data in messages(response):
                    event = Event.model_validate_json(data)
                    yield event
                    if last(event):
                        return
                    cursor = event.id
            time.sleep(0.25)
            try:
                response = connect(cursor)
            except NotFoundError:  # The sandbox was deleted meanwhile.
                return

    first = connect(after)
    return Stream(events(first, after), first)
