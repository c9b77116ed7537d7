# Generated from _async/_sandbox.py by scripts/generate-sdk-types. Do not edit.
"""One sandbox."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import BinaryIO, Self, Unpack

from .. import models, params
from .._errors import NotFoundError
from ._connection import Connection
from ._files import put
from ._guest import Guest
from ._http import HTTP, Call, Model, segment
from ._streams import EventStream, Stream, body, messages
from ._websocket import WebSocket


class Sandbox(Guest):
    """A handle on a sandbox, which holds no state. Leaving its `with` block deletes the sandbox."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(NotFoundError):
            self.delete()

    def _get(self, model: type[Model], route: str) -> Model:
        return self._http.ask(model, Call("GET", self._path + route))

    def _set(self, model: type[Model], method: str, route: str, body: Mapping[str, object] | None = None) -> Model:
        return self._http.ask(model, Call(method, self._path + route, body, harmless=True))

    def _create(self, model: type[Model], route: str, body: Mapping[str, object]) -> Model:
        return self._http.ask(model, Call("POST", self._path + route, body, creates=True))

    def info(self) -> models.SandboxInfo:
        return self._get(models.SandboxInfo, "")

    def edit(self, **edit: Unpack[params.Edit]) -> models.SandboxInfo:
        """Changes its name, metadata, environment, secrets or egress rules. It wakes nothing."""
        # After a rename, a handle that has the old name would not find the sandbox again.
        return self._http.ask(models.SandboxInfo, Call("PATCH", self._path, edit, harmless="name" not in edit))

    def delete(self) -> None:
        """Deletes it in any state, with its forks that are not promoted."""
        self._http.read(Call("DELETE", self._path, harmless=True))

    def pause(self) -> models.SandboxInfo:
        return self._set(models.SandboxInfo, "POST", "/pause")

    def hibernate(self) -> models.SandboxInfo:
        return self._set(models.SandboxInfo, "POST", "/hibernate")

    def stop(self, **request: Unpack[params.StopRequest]) -> models.SandboxInfo:
        """Signals its processes, waits a few seconds for them to end, and keeps its files."""
        return self._set(models.SandboxInfo, "POST", "/stop", request)

    def resume(self, **request: Unpack[params.ResumeRequest]) -> models.SandboxInfo:
        """Wakes it from any sleep."""
        return self._set(models.SandboxInfo, "POST", "/resume", request)

    def restart(self) -> models.SandboxInfo:
        return self._http.ask(models.SandboxInfo, Call("POST", self._path + "/restart"))

    def lifecycle(self) -> models.Lifecycle:
        """Returns its clocks, and why it is awake."""
        return self._get(models.Lifecycle, "/lifecycle")

    def set_lifecycle(self, **change: Unpack[params.ClockChange]) -> models.Lifecycle:
        return self._set(models.Lifecycle, "PATCH", "/lifecycle", change)

    def token(self, **request: Unpack[params.TokenRequest]) -> models.Token:
        """Returns a bearer for its commands and files, which is void once it hibernates, stops or restarts."""
        return self._create(models.Token, "/token", request)

    def scoped(self) -> Guest:
        """Returns a handle that has only this sandbox's commands and files, and renews its token by itself."""

        def renew() -> str:
            return (self.token()).token

        http = self._http
        return Guest(HTTP(http.url, renew, http.retry_for, http.client), self.id)

    def services(self) -> list[models.ServiceState]:
        return (self._get(models.Services, "/services")).services

    def set_service(self, name: str, **service: Unpack[params.PutServiceRequest]) -> None:
        """Adds a command that is kept running, or restarts one whose settings change."""
        self._set(models.Services, "PUT", "/services" + segment(name), service)

    def remove_service(self, name: str) -> None:
        self._http.read(Call("DELETE", self._path + "/services" + segment(name)))

    def ports(self) -> list[models.PortState]:
        """Returns those that are declared or listening, with their URLs."""
        return (self._get(models.Ports, "/ports")).ports

    def set_port(self, port: int, **settings: Unpack[params.PortSettings]) -> models.PortState:
        """Declares a port or replaces its settings, and returns it with its URL."""
        ports = (self._set(models.Ports, "PUT", f"/ports/{port:d}", settings)).ports
        return next(state for state in ports if state.port == port)

    def remove_port(self, port: int) -> None:
        self._http.read(Call("DELETE", f"{self._path}/ports/{port:d}"))

    def domains(self) -> list[models.Domain]:
        return (self._get(models.Domains, "/domains")).domains

    def set_domain(self, domain: str, port: int) -> None:
        """Makes a custom domain lead to a port."""
        self._set(models.Domains, "PUT", "/domains" + segment(domain), {"port": port})

    def remove_domain(self, domain: str) -> None:
        self._set(models.Domains, "DELETE", "/domains" + segment(domain))

    def connect(self, port: int) -> Connection:
        """Wakes it and opens a TCP connection to any of its ports, which stays open while it sleeps."""
        return Connection(WebSocket.open(self._http, f"{self._path}/ports/{port:d}/connect", {}, "the port"))

    def share(self, port: int, *, ttl_seconds: int = 3600) -> models.PreviewToken:
        """Returns a link to a private port."""
        return self._create(models.PreviewToken, "/preview-token", {"port": port, "ttl_seconds": ttl_seconds})

    def unshare(self, link_id: str) -> None:
        self._http.read(Call("DELETE", self._path + "/preview-token" + segment(link_id), harmless=True))

    def upload_release(self, folder: str, archive: bytes | bytearray | BinaryIO) -> models.Upload:
        """Puts a tar archive of changed files beside the running release, for `deploy`.

        Its entries are relative to folder, and an empty one named .wh.NAME removes NAME. To build it, run a command
        with the ID as `upload`.
        """
        call = Call("PUT", self._path + "/upload", query={"path": folder})
        return put(self._http, self.files, models.Upload, call, archive)

    def deploy(self, **request: Unpack[params.Deploy]) -> list[models.Release]:
        """Switches a service to a new release while its requests are held, and returns the releases.

        If the release does not get ready, the old one serves on and the error's code is RELEASE_NOT_READY.
        """
        # The server knows a repeat by its upload.
        call = Call("POST", self._path + "/deploy", request, harmless=bool(request.get("upload")))
        return (self._http.ask(models.Releases, call)).releases

    def rollback(self, **request: Unpack[params.Rollback]) -> list[models.Release]:
        """Undoes the latest deploy, and returns the releases that remain."""
        return (self._http.ask(models.Releases, Call("POST", self._path + "/rollback", request))).releases

    def releases(self) -> list[models.Release]:
        """Returns the latest releases, with the live one first. It wakes nothing."""
        return (self._get(models.Releases, "/releases")).releases

    def upgrade(self, **request: Unpack[params.Upgrade]) -> models.SandboxInfo:
        """Changes its template or size, and keeps its ID, settings and volumes. A failure leaves it as it was."""
        return self._set(models.SandboxInfo, "POST", "/upgrade", request)

    def snapshot(self, **request: Unpack[params.SnapshotRequest]) -> models.Snapshot:
        """Keeps a copy of its disk and memory, for `Client.create(from_snapshot=...)`."""
        return self._create(models.Snapshot, "/snapshots", request)

    def export(self) -> Stream[bytes]:
        """Yields a file with its disk, memory, template and settings, in parts, and leaves it in its state."""
        response = self._http.send(Call("GET", self._path + "/export"))
        return Stream(body(response), response)

    def save_template(self, **request: Unpack[params.SaveRequest]) -> models.Template:
        """Makes a template from its files, and leaves it as it is."""
        return self._http.ask(models.Template, Call("POST", self._path + "/template", request))

    def fork(self, **request: Unpack[params.ForkRequest]) -> "Sandbox":
        """Returns a running copy, with its processes."""
        return Sandbox(self._http, (self._create(models.SandboxInfo, "/fork", request)).id)

    def fork_tree(self, **request: Unpack[params.TreeRequest]) -> list["Sandbox"]:
        """Makes `count` forks of one instant, or none."""
        tree = self._create(models.Tree, "/fork-tree", request)
        return [Sandbox(self._http, child.id) for child in tree.children]

    def promote(self, **request: Unpack[params.Promote]) -> models.Promotion:
        """Lets a fork outlive its parent. With `take_over` it gets the parent's name, ports, domains and URLs."""
        return self._http.ask(models.Promotion, Call("POST", self._path + "/promote", request))

    def events(self, *, after: str | None = None) -> Iterator[models.Event]:
        return self._http.pages(models.Event, self._path + "/events", {"cursor": after})

    def follow_events(self, *, after: str | None = None) -> Stream[models.Event]:
        """Yields new events, or those after an ID, across lost connections until the sandbox is deleted."""
        return EventStream.open(self._http, self._path + "/events", after, lambda event: event.to == "deleted")

    def logs(self, *, service: str | None = None, tail: int | None = None) -> Iterator[models.LogLine]:
        """Yields the output of its services. It wakes nothing."""
        return self._http.pages(models.LogLine, self._path + "/logs", {"service": service, "tail": tail})

    def follow_logs(self, *, service: str | None = None, tail: int | None = None) -> Stream[models.LogLine]:
        query = {"service": service, "tail": tail, "follow": True}
        response = self._http.send(Call("GET", self._path + "/logs", query=query))
        return Stream((models.LogLine.model_validate_json(data) for _, data in messages(response)), response)

    def usage(self) -> models.Usage:
        return self._get(models.Usage, "/usage")
