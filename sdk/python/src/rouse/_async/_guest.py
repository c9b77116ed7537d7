"""What a sandbox token opens: commands, files and code."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing
from typing import Unpack

from .._commands import Options, Output, command_request, output_of
from .._errors import DisconnectedError
from ..models import Exit, Process, Result
from ..params import Terminal
from ._attachment import AsyncAttachment
from ._code import AsyncCode
from ._files import AsyncFiles
from ._http import HTTP, Call, segment
from ._runtime import result_of
from ._streams import messages
from ._websocket import WebSocket


class AsyncGuest:
    """A command is a line for /bin/sh, or a list of a program and its arguments.

    If `exec` or `stream` is cancelled or interrupted, its command is killed.
    """

    def __init__(self, http: HTTP, id: str) -> None:
        self.id = id
        self._http = http
        self._path = "/v1/sandboxes" + segment(id)
        self.files = AsyncFiles(http, self._path)
        self.code = AsyncCode(http, self._path)

    def __repr__(self) -> str:
        return f"<rouse.{type(self).__name__} {self.id}>"

    async def exec(self, command: str | Sequence[str], **options: Unpack[Options]) -> Result:
        """Runs a command to its end. An exit code that is not 0 raises nothing."""
        return await self._http.ask(Result, Call("POST", self._path + "/exec", command_request(command, options)))

    async def stream(
        self, command: str | Sequence[str], on_output: Callable[[Output], object], **options: Unpack[Options]
    ) -> Exit:
        """Runs a command and passes on its output as it comes. If on_output raises, the command is killed."""
        answer = await self._http.send(Call("POST", self._path + "/exec/stream", command_request(command, options)))
        async with aclosing(messages(answer)) as events:
            async for name, data in events:
                if name == "exit":
                    return Exit.model_validate_json(data)
                if name in ("stdout", "stderr"):
                    await result_of(on_output(output_of(name, data)))
        raise DisconnectedError("the output ended before the command did")

    async def start(
        self, command: str | Sequence[str], *, pty: Terminal | None = None, **options: Unpack[Options]
    ) -> Process:
        """Runs a command that outlives the call, on a terminal if pty is given."""
        request = command_request(command, options) | ({"pty": pty} if pty else {})
        return await self._http.ask(Process, Call("POST", self._path + "/processes", request, creates=True))

    def processes(self) -> AsyncIterator[Process]:
        return self._http.pages(Process, self._path + "/processes")

    async def process(self, pid: int) -> Process:
        return await self._http.ask(Process, Call("GET", f"{self._path}/processes/{pid:d}"))

    async def kill(self, pid: int, signal: str = "KILL") -> None:
        await self._http.read(Call("DELETE", f"{self._path}/processes/{pid:d}", query={"signal": signal}))

    async def attach(self, pid: int, offset: int = 0) -> AsyncAttachment:
        """Connects to a process, and replays its output from offset."""
        path = f"{self._path}/processes/{pid:d}/attach"
        return AsyncAttachment(await WebSocket.open(self._http, path, {"offset": offset}, "the process"), offset)
