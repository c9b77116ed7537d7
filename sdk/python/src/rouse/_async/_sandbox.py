"""One sandbox."""

from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import BinaryIO, Self, Unpack

from .. import models, params
from .._errors import NotFoundError
from ._connection import AsyncConnection
from ._files import put
from ._guest import AsyncGuest
from ._http import HTTP, Call, Model, segment
from ._streams import AsyncStream, EventStream, body, messages
from ._websocket import WebSocket


class AsyncSandbox(AsyncGuest):
    """A handle on a sandbox, which holds no state. Leaving its `with` block deletes the sandbox."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(NotFoundError):
            await self.delete()

    async def _get(self, model: type[Model], route: str) -> Model:
        return await self._http.ask(model, Call("GET", self._path + route))

    async def _set(
        self, model: type[Model], method: str, route: str, body: Mapping[str, object] | None = None
    ) -> Model:
        return await self._http.ask(model, Call(method, self._path + route, body, harmless=True))

    async def _create(self, model: type[Model], route: str, body: Mapping[str, object]) -> Model:
        return await self._http.ask(model, Call("POST", self._path + route, body, creates=True))

    async def info(self) -> models.SandboxInfo:
        return await self._get(models.SandboxInfo, "")

    async def edit(self, **edit: Unpack[params.Edit]) -> models.SandboxInfo:
        """Changes its name, metadata, environment, secrets or egress rules. It wakes nothing."""
        # After a rename, a handle that has the old name would not find the sandbox again.
        return await self._http.ask(models.SandboxInfo, Call("PATCH", self._path, edit, harmless="name" not in edit))

    async def delete(self) -> None:
        """Deletes it in any state, with its forks that are not promoted."""
        await self._http.read(Call("DELETE", self._path, harmless=True))

    async def pause(self) -> models.SandboxInfo:
        return await self._set(models.SandboxInfo, "POST", "/pause")

    async def hibernate(self) -> models.SandboxInfo:
        return await self._set(models.SandboxInfo, "POST", "/hibernate")

    async def stop(self, **request: Unpack[params.StopRequest]) -> models.SandboxInfo:
        """Signals its processes, waits a few seconds for them to end, and keeps its files."""
        return await self._set(models.SandboxInfo, "POST", "/stop", request)

    async def resume(self, **request: Unpack[params.ResumeRequest]) -> models.SandboxInfo:
        """Wakes it from any sleep."""
        return await self._set(models.SandboxInfo, "POST", "/resume", request)

    async def restart(self) -> models.SandboxInfo:
        return await self._http.ask(models.SandboxInfo, Call("POST", self._path + "/restart"))

    async def lifecycle(self) -> models.Lifecycle:
        """Returns its clocks, and why it is awake."""
        return await self._get(models.Lifecycle, "/lifecycle")

    async def set_lifecycle(self, **change: Unpack[params.ClockChange]) -> models.Lifecycle:
        return await self._set(models.Lifecycle, "PATCH", "/lifecycle", change)

    async def token(self, **request: Unpack[params.TokenRequest]) -> models.Token:
        """Returns a bearer for its commands and files, which is void once it hibernates, stops or restarts."""
        return await self._create(models.Token, "/token", request)

    def scoped(self) -> AsyncGuest:
        """Returns a handle that has only this sandbox's commands and files, and renews its token by itself."""

        async def renew() -> str:
            return (await self.token()).token

        http = self._http
        return AsyncGuest(HTTP(http.url, renew, http.retry_for, http.client), self.id)

    async def services(self) -> list[models.ServiceState]:
        return (await self._get(models.Services, "/services")).services

    async def set_service(self, name: str, **service: Unpack[params.PutServiceRequest]) -> None:
        """Adds a command that is kept running, or restarts one whose settings change."""
        await self._set(models.Services, "PUT", "/services" + segment(name), service)

    async def remove_service(self, name: str) -> None:
        await self._http.read(Call("DELETE", self._path + "/services" + segment(name)))

    async def ports(self) -> list[models.PortState]:
        """Returns those that are declared or listening, with their URLs."""
        return (await self._get(models.Ports, "/ports")).ports

    async def set_port(self, port: int, **settings: Unpack[params.PortSettings]) -> models.PortState:
        """Declares a port or replaces its settings, and returns it with its URL."""
        ports = (await self._set(models.Ports, "PUT", f"/ports/{port:d}", settings)).ports
        return next(state for state in ports if state.port == port)

    async def remove_port(self, port: int) -> None:
        await self._http.read(Call("DELETE", f"{self._path}/ports/{port:d}"))

    async def domains(self) -> list[models.Domain]:
        return (await self._get(models.Domains, "/domains")).domains

    async def set_domain(self, domain: str, port: int) -> None:
        """Makes a custom domain lead to a port."""
        await self._set(models.Domains, "PUT", "/domains" + segment(domain), {"port": port})

    async def remove_domain(self, domain: str) -> None:
        await self._set(models.Domains, "DELETE", "/domains" + segment(domain))

    async def connect(self, port: int) -> AsyncConnection:
        """Wakes it and opens a TCP connection to any of its ports, which stays open while it sleeps."""
        return AsyncConnection(await WebSocket.open(self._http, f"{self._path}/ports/{port:d}/connect", {}, "the port"))

    async def share(self, port: int, *, ttl_seconds: int = 3600) -> models.PreviewToken:
        """Returns a link to a private port."""
        return await self._create(models.PreviewToken, "/preview-token", {"port": port, "ttl_seconds": ttl_seconds})

    async def unshare(self, link_id: str) -> None:
        await self._http.read(Call("DELETE", self._path + "/preview-token" + segment(link_id), harmless=True))

    async def upload_release(self, folder: str, archive: bytes | bytearray | BinaryIO) -> models.Upload:
        """Puts a tar archive of changed files beside the running release, for `deploy`.

        Its entries are relative to folder, and an empty one named .wh.NAME removes NAME. To build it, run a command
        with the ID as `upload`.
        """
        call = Call("PUT", self._path + "/upload", query={"path": folder})
        return await put(self._http, self.files, models.Upload, call, archive)

    async def deploy(self, **request: Unpack[params.Deploy]) -> list[models.Release]:
        """Switches a service to a new release while its requests are held, and returns the releases.

        If the release does not get ready, the old one serves on and the error's code is RELEASE_NOT_READY.
        """
        # The server knows a repeat by its upload.
        call = Call("POST", self._path + "/deploy", request, harmless=bool(request.get("upload")))
        return (await self._http.ask(models.Releases, call)).releases

    async def rollback(self, **request: Unpack[params.Rollback]) -> list[models.Release]:
        """Undoes the latest deploy, and returns the releases that remain."""
        return (await self._http.ask(models.Releases, Call("POST", self._path + "/rollback", request))).releases

    async def releases(self) -> list[models.Release]:
        """Returns the latest releases, with the live one first. It wakes nothing."""
        return (await self._get(models.Releases, "/releases")).releases

    async def upgrade(self, **request: Unpack[params.Upgrade]) -> models.SandboxInfo:
        """Changes its template or size, and keeps its ID, settings and volumes. A failure leaves it as it was."""
        return await self._set(models.SandboxInfo, "POST", "/upgrade", request)

    async def snapshot(self, **request: Unpack[params.SnapshotRequest]) -> models.Snapshot:
        """Keeps a copy of its disk and memory, for `AsyncClient.create(from_snapshot=...)`."""
        return await self._create(models.Snapshot, "/snapshots", request)

    async def export(self) -> AsyncStream[bytes]:
        """Yields a file with its disk, memory, template and settings, in parts, and leaves it in its state."""
        response = await self._http.send(Call("GET", self._path + "/export"))
        return AsyncStream(body(response), response)

    async def save_template(self, **request: Unpack[params.SaveRequest]) -> models.Template:
        """Makes a template from its files, and leaves it as it is."""
        return await self._http.ask(models.Template, Call("POST", self._path + "/template", request))

    async def fork(self, **request: Unpack[params.ForkRequest]) -> "AsyncSandbox":
        """Returns a running copy, with its processes."""
        return AsyncSandbox(self._http, (await self._create(models.SandboxInfo, "/fork", request)).id)

    async def fork_tree(self, **request: Unpack[params.TreeRequest]) -> list["AsyncSandbox"]:
        """Makes `count` forks of one instant, or none."""
        tree = await self._create(models.Tree, "/fork-tree", request)
        return [AsyncSandbox(self._http, child.id) for child in tree.children]

    async def promote(self, **request: Unpack[params.Promote]) -> models.Promotion:
        """Lets a fork outlive its parent. With `take_over` it gets the parent's name, ports, domains and URLs."""
        return await self._http.ask(models.Promotion, Call("POST", self._path + "/promote", request))

    def events(self, *, after: str | None = None) -> AsyncIterator[models.Event]:
        return self._http.pages(models.Event, self._path + "/events", {"cursor": after})

    async def follow_events(self, *, after: str | None = None) -> AsyncStream[models.Event]:
        """Yields new events, or those after an ID, across lost connections until the sandbox is deleted."""
        return await EventStream.open(self._http, self._path + "/events", after, lambda event: event.to == "deleted")

    def logs(self, *, service: str | None = None, tail: int | None = None) -> AsyncIterator[models.LogLine]:
        """Yields the output of its services. It wakes nothing."""
        return self._http.pages(models.LogLine, self._path + "/logs", {"service": service, "tail": tail})

    async def follow_logs(self, *, service: str | None = None, tail: int | None = None) -> AsyncStream[models.LogLine]:
        query = {"service": service, "tail": tail, "follow": True}
        response = await self._http.send(Call("GET", self._path + "/logs", query=query))
        return AsyncStream((models.LogLine.model_validate_json(data) async for _, data in messages(response)), response)

    async def usage(self) -> models.Usage:
        return await self._get(models.Usage, "/usage")
