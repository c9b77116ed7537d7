"""The way in."""

import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing
from typing import BinaryIO, Self, Unpack

import httpx

from .. import models, params
from .._errors import DisconnectedError, RouseError
from ._http import HTTP, Call, segment, with_body
from ._runtime import result_of
from ._sandbox import AsyncSandbox
from ._streams import AsyncStream, EventStream, messages

_DEFAULT_URL = "http://127.0.0.1:8080"
_AROUND_VALUES = " \t\r\n\ufeff"  # What a settings file leaves there.


class AsyncClient:
    """Calls one Rouse, and can be shared by tasks.

    `url` defaults to ROUSE_URL, and then to where `rouse up` listens. `api_key` defaults to ROUSE_API_KEY. It can
    also be a sandbox token, or a function that gives a new one whenever the last is void. `retry_for` is how many
    seconds a call is tried again after it first fails.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | Callable[[], str | Awaitable[str]] | None = None,
        *,
        retry_for: float = 60,
    ) -> None:
        url = (url or os.environ.get("ROUSE_URL") or _DEFAULT_URL).strip(_AROUND_VALUES).rstrip("/")
        if not url.lower().startswith(("http://", "https://")):
            raise RouseError(f"the URL, or ROUSE_URL, must look like {_DEFAULT_URL}, not {url!r}")
        if not callable(api_key):
            api_key = (api_key or os.environ.get("ROUSE_API_KEY", "")).strip(_AROUND_VALUES)
        if not api_key:
            raise RouseError("set ROUSE_API_KEY to the key that `rouse up` printed")
        # A command or a stream may be silent for any time, and each holds a connection.
        client = httpx.AsyncClient(timeout=httpx.Timeout(None, connect=30), limits=httpx.Limits(max_connections=None))
        self._http = HTTP(url, api_key, retry_for, client)

    async def close(self) -> None:
        """Closes its connections. The sandboxes stay."""
        await self._http.client.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def create(self, **request: Unpack[params.SandboxRequest]) -> AsyncSandbox:
        """Returns a new sandbox once it runs."""
        info = await self._http.ask(models.SandboxInfo, Call("POST", "/v1/sandboxes", request, creates=True))
        return self.sandbox(info.id)

    async def import_sandbox(self, export: bytes | bytearray | BinaryIO, *, name: str | None = None) -> AsyncSandbox:
        """Returns a running sandbox made from an export. It needs an operator's key."""
        call = with_body(Call("POST", "/v1/imports", query={"name": name}), export)
        return self.sandbox((await self._http.ask(models.SandboxInfo, call)).id)

    def sandbox(self, id_or_name: str) -> AsyncSandbox:
        """Returns a handle, and makes no call."""
        return AsyncSandbox(self._http, id_or_name)

    def list(
        self,
        *,
        state: str | None = None,
        name: str | None = None,
        parent_id: str | None = None,
        metadata: Mapping[str, str] | None = None,
        search: str | None = None,
        order: str | None = None,
    ) -> AsyncIterator[models.SandboxInfo]:
        """Yields the workspace's sandboxes, oldest first unless `order` is "newest".

        Each word of `search` must be part of the name, the ID, the template or a KEY=VALUE of the metadata.
        Deleted sandboxes are listed only by their state.
        """
        labels = [f"{key}={value}" for key, value in (metadata or {}).items()]
        query = {"state": state, "name": name, "parent_id": parent_id, "metadata": labels}
        return self._http.pages(models.SandboxInfo, "/v1/sandboxes", {**query, "search": search, "order": order})

    def snapshots(self, *, sandbox_id: str | None = None) -> AsyncIterator[models.Snapshot]:
        return self._http.pages(models.Snapshot, "/v1/snapshots", {"sandbox_id": sandbox_id})

    async def delete_snapshot(self, snapshot_id: str) -> None:
        await self._http.read(Call("DELETE", "/v1/snapshots" + segment(snapshot_id)))

    def events(self, *, after: str | None = None) -> AsyncIterator[models.Event]:
        return self._http.pages(models.Event, "/v1/events", {"cursor": after})

    async def follow_events(self, *, after: str | None = None) -> AsyncStream[models.Event]:
        """Yields the workspace's new events, or those after an ID, across lost connections."""
        return await EventStream.open(self._http, "/v1/events", after, lambda _: False)

    async def create_webhook(self, **request: Unpack[params.WebhookRequest]) -> models.Webhook:
        """Has the workspace's events posted to a URL from now on. The webhook's `secret` is not shown again."""
        return await self._http.ask(models.Webhook, Call("POST", "/v1/webhooks", request, creates=True))

    def webhooks(self) -> AsyncIterator[models.Webhook]:
        return self._http.pages(models.Webhook, "/v1/webhooks")

    async def delete_webhook(self, webhook_id: str) -> None:
        await self._http.read(Call("DELETE", "/v1/webhooks" + segment(webhook_id)))

    def templates(self) -> AsyncIterator[models.Template]:
        """Yields the templates that the workspace may use. A shared template has an empty `workspace`."""
        return self._http.pages(models.Template, "/v1/templates")

    async def template(self, id_or_name: str) -> models.Template:
        return await self._http.ask(models.Template, Call("GET", "/v1/templates" + segment(id_or_name)))

    async def upload_template(
        self, name: str, archive: bytes | bytearray | BinaryIO, *, shared: bool = False
    ) -> models.Template:
        """Makes a template from a tar file: a `docker save` archive, an OCI layout or a root filesystem."""
        call = Call("PUT", "/v1/templates" + segment(name), query={"shared": shared})
        return await self._http.ask(models.Template, with_body(call, archive))

    async def pull_template(
        self, on_progress: Callable[[int, int], object] | None = None, **request: Unpack[params.PullRequest]
    ) -> models.Template:
        """Makes a template from an image in a registry. on_progress is given the bytes fetched and their total."""
        answer = await self._http.send(Call("POST", "/v1/templates", request, headers={"Accept": "text/event-stream"}))
        async with aclosing(messages(answer)) as events:
            async for name, data in events:
                if name == "template":
                    return models.Template.model_validate_json(data)
                if name == "progress" and on_progress:
                    progress = json.loads(data)
                    await result_of(on_progress(progress["done"], progress["total"]))
        raise DisconnectedError("the answer ended before the pull did")

    async def remove_template(self, id_or_name: str) -> None:
        """Removes a template that no sandbox or snapshot uses."""
        await self._http.read(Call("DELETE", "/v1/templates" + segment(id_or_name)))

    async def workspace(self) -> models.Workspace:
        """Returns the key's workspace, with the number of its sandboxes in each state."""
        return await self._http.ask(models.Workspace, Call("GET", "/v1/workspace"))

    async def quotas(self, workspace: str | None = None) -> models.WorkspaceQuotas:
        """Returns the limits of the key's workspace, and what it uses. Naming a workspace needs an operator's key."""
        path = "/v1/quotas" + ("" if workspace is None else segment(workspace))
        return await self._http.ask(models.WorkspaceQuotas, Call("GET", path))

    async def set_quotas(self, workspace: str, **limits: Unpack[params.Quotas]) -> models.WorkspaceQuotas:
        """Replaces all of a workspace's limits, so one that is left out is no limit. It needs an operator's key."""
        call = Call("PUT", "/v1/quotas" + segment(workspace), limits, harmless=True)
        return await self._http.ask(models.WorkspaceQuotas, call)
