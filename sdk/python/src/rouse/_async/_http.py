"""Sends requests, and repeats those that are safe to repeat."""

import io
import logging
import time
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO, TypeVar
from urllib.parse import quote, urlencode

import httpx
from pydantic import BaseModel

from .._errors import APIError, DisconnectedError, refusal
from ._runtime import Lock, result_of, run_blocking, sleep

Model = TypeVar("Model", bound=BaseModel)


def segment(text: str) -> str:
    """Keeps text within one part of a path. An empty part, or dots, would lead to another route."""
    return "/" + quote(text if text.strip(".") else " " + text, safe="")


def _plain(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


@dataclass
class Call:
    """One request, however often it is sent."""

    method: str
    path: str
    json: Mapping[str, object] | None = None
    query: Mapping[str, Any] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)
    upload: Callable[[], bytes | AsyncIterable[bytes]] | None = None
    once: bool = False  # The upload cannot be read twice.
    creates: bool = False  # It takes an idempotency key.
    harmless: bool = False  # A repeat changes nothing.


def with_body(call: Call, content: bytes | bytearray | BinaryIO) -> Call:
    """Returns call as an upload of content. An open file is streamed from its position."""
    if isinstance(content, str | io.TextIOBase):
        raise TypeError('give bytes, or open the file in binary mode, with "rb"')
    if isinstance(content, bytes | bytearray):
        return replace(call, upload=lambda: bytes(content))
    once = not content.seekable()
    start = 0 if once else content.tell()

    async def parts() -> AsyncIterator[bytes]:
        if not once:
            content.seek(start)
        while part := await run_blocking(content.read, 256 << 10):
            yield part

    return replace(call, upload=parts, once=once)


@contextmanager
def connected() -> Iterator[None]:
    try:
        yield
    except httpx.RequestError as cause:
        raise DisconnectedError(f"no answer from Rouse at {cause.request.url.netloc.decode()}: {cause}") from cause


class HTTP:
    def __init__(
        self, url: str, secret: str | Callable[[], str | Awaitable[str]], retry_for: float, client: httpx.AsyncClient
    ) -> None:
        self.url = url
        self.retry_for = retry_for
        self.client = client
        self._renew = secret if callable(secret) else None
        self._secret = secret if isinstance(secret, str) else ""
        self._lock = Lock()  # Guards _secret.
        # It tells a server that is restarting, which is worth waiting for, from a wrong URL.
        self._reached = False

    async def credential(self, refused: str = "") -> str:
        async with self._lock:
            if self._renew and self._secret in ("", refused):
                self._secret = await result_of(self._renew())
            return self._secret

    async def send(self, call: Call) -> httpx.Response:
        """Returns a successful response, whose body is still to be read."""
        headers = dict(call.headers) | ({"Idempotency-Key": str(uuid.uuid4())} if call.creates else {})
        refused, pause, give_up = "", 0.25, None
        while True:
            secret = await self.credential(refused)
            try:
                return await self._send_once(call, headers | {"Authorization": f"Bearer {secret}"})
            except (APIError, DisconnectedError) as error:
                if call.once:
                    raise
                if isinstance(error, APIError):
                    if error.code == "TOKEN_VOID" and self._renew and not refused:
                        refused = secret
                        continue
                    pause = error.retry_after or pause
                give_up = give_up or time.monotonic() + self.retry_for
                if not self._may_repeat(call, error) or time.monotonic() + pause > give_up:
                    raise
            await sleep(pause)
            pause = min(2 * pause, 4)

    def _may_repeat(self, call: Call, error: Exception) -> bool:
        repeatable = call.creates or call.harmless or call.method == "GET"
        if isinstance(error, APIError):
            if error.code == "PORT_NOT_LISTENING":  # The server has already waited for the port.
                return False
            # A 502 to 504 with no code is a load balancer's, and says nothing of what became of the request.
            return error.retryable or (repeatable and not error.code and error.status in (502, 503, 504))
        if isinstance(error.__cause__, httpx.ConnectError | httpx.ConnectTimeout):
            return self._reached
        return repeatable

    async def _send_once(self, call: Call, headers: dict[str, str]) -> httpx.Response:
        given = {name: _plain(value) for name, value in call.query.items() if value is not None}
        query = urlencode(given, doseq=True, errors="surrogateescape")
        request = self.client.build_request(
            call.method,
            self.url + call.path + (query and "?" + query),
            json=call.json,
            content=call.upload() if call.upload else None,
            headers=headers,
        )
        with connected():
            response = await self.client.send(request, stream=True)
            self._reached = True
            if response.is_success or response.status_code == httpx.codes.SWITCHING_PROTOCOLS:
                for warning in response.headers.get_list("Rouse-Warning"):
                    logging.getLogger("rouse").warning("%s", warning)
                return response
            async with aclosing(response):
                raise refusal(await response.aread(), response.status_code, response.headers.get("Retry-After", ""))

    async def read(self, call: Call) -> httpx.Response:
        async with aclosing(await self.send(call)) as response:
            with connected():
                await response.aread()
        return response

    async def ask(self, model: type[Model], call: Call) -> Model:
        return model.model_validate_json((await self.read(call)).content)

    async def pages(
        self, model: type[Model], path: str, query: Mapping[str, object] | None = None, items: str = "items"
    ) -> AsyncIterator[Model]:
        """Fetches a page of a list only when its first item is wanted."""
        query = dict(query or {})
        while True:
            page = (await self.read(Call("GET", path, query=query))).json()
            for item in page[items]:
                yield model.model_validate(item)
            if not page["next_cursor"]:
                return
            query["cursor"] = page["next_cursor"]
