"""Answers that are read as they come."""

import socket
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress
from typing import Generic, Self, TypeVar

import httpx

from .._errors import DisconnectedError, NotFoundError, UnavailableError, refusal
from ..models import Event
from ._http import HTTP, Call, connected
from ._runtime import sleep

T = TypeVar("T")


class AsyncStream(Generic[T]):
    """An iterator over a connection that is already open. Use it in a `with`, or close it."""

    def __init__(self, items: AsyncIterator[T], response: httpx.Response) -> None:
        self._items = items
        self._response = response
        self._closed = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        try:
            if not self._closed:
                return await anext(self._items)
        except Exception:
            if not self._closed:
                raise
        raise StopAsyncIteration

    async def close(self) -> None:
        """Also ends a loop that is waiting in another task."""
        self._closed = True
        if not self._response.is_closed:
            with suppress(OSError):
                self._response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)
        await self._response.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def body(response: httpx.Response) -> AsyncGenerator[bytes, None]:
    """Yields a response in parts, and closes it."""
    async with aclosing(response):
        with connected():
            async for part in response.aiter_bytes():
                yield part


async def messages(response: httpx.Response) -> AsyncGenerator[tuple[str, bytes], None]:
    """Yields each server-sent event's name and data. httpx's own lines would also end at U+2028 and U+0085."""
    name, rest = "", b""
    async with aclosing(body(response)) as parts:
        async for part in parts:
            *lines, rest = (rest + part).split(b"\n")
            for line in lines:
                kind, _, value = line.partition(b": ")
                if kind == b"event":
                    name = value.decode().strip()
                elif kind == b"data" and name == "error":
                    raise refusal(value)
                elif kind == b"data":
                    yield name, value


class EventStream(AsyncStream[Event]):
    """Connects again whenever it is cut off."""

    def __init__(self, http: HTTP, path: str, response: httpx.Response, last: Callable[[Event], bool]) -> None:
        super().__init__(self._follow(http, path, last), response)

    @classmethod
    async def open(cls, http: HTTP, path: str, after: str | None, last: Callable[[Event], bool]) -> Self:
        return cls(http, path, await _follow_from(http, path, after), last)

    async def _follow(self, http: HTTP, path: str, last: Callable[[Event], bool]) -> AsyncIterator[Event]:
        while not self._closed:
            cursor = self._response.headers.get("Last-Event-ID")
            with suppress(DisconnectedError, UnavailableError):
                async with aclosing(messages(self._response)) as events:
                    async for _, data in events:
                        event = Event.model_validate_json(data)
                        yield event
                        if last(event):
                            return
                        cursor = event.id
            await sleep(0.25)
            with suppress(NotFoundError):  # The sandbox was deleted meanwhile.
                if not self._closed:
                    self._response = await _follow_from(http, path, cursor)
                    continue
            break
        await self._response.aclose()


async def _follow_from(http: HTTP, path: str, cursor: str | None) -> httpx.Response:
    return await http.send(Call("GET", path, query={"follow": True, "cursor": cursor}))
