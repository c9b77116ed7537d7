# Generated from _async/_guest.py by scripts/generate-sdk-types. Do not edit.
"""What a sandbox token opens: commands, files and code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Unpack

from .._commands import Options, Output, command_request, output_of
from .._errors import DisconnectedError
from ..models import Exit, Process, Result
from ..params import Terminal
from ._attachment import Attachment
from ._code import Code
from ._files import Files
from ._http import HTTP, Call, segment
from ._runtime import result_of
from ._streams import messages
from ._websocket import WebSocket


class Guest:
    """A command is a line for /bin/sh, or a list of a program and its arguments.

    If `exec` or `stream` is cancelled or interrupted, its command is killed.
    """

    def __init__(self, http: HTTP, id: str) -> None:
        self.id = id
        self._http = http
        self._path = "/v1/sandboxes" + segment(id)
        self.files = Files(http, self._path)
        self.code = Code(http, self._path)

    def __repr__(self) -> str:
        return f"<rouse.{type(self).__name__} {self.id}>"

    def exec(self, command: str | Sequence[str], **options: Unpack[Options]) -> Result:
        """Runs a command to its end. An exit code that is not 0 raises nothing."""
        return self._http.ask(Result, Call("POST", self._path + "/exec", command_request(command, options)))

    def stream(
        self, command: str | Sequence[str], on_output: Callable[[Output], object], **options: Unpack[Options]
    ) -> Exit:
        """Runs a command and passes on its output as it comes. If on_output raises, the command is killed."""
        answer = self._http.send(Call("POST", self._path + "/exec/stream", command_request(command, options)))
        with closing(messages(answer)) as events:
            for name, data in events:
                if name == "exit":
                    return Exit.model_validate_json(data)
                if name in ("stdout", "stderr"):
                    result_of(on_output(output_of(name, data)))
        raise DisconnectedError("the output ended before the command did")

    def start(
        self, command: str | Sequence[str], *, pty: Terminal | None = None, **options: Unpack[Options]
    ) -> Process:
        """Runs a command that outlives the call, on a terminal if pty is given."""
        request = command_request(command, options) | ({"pty": pty} if pty else {})
        return self._http.ask(Process, Call("POST", self._path + "/processes", request, creates=True))

    def processes(self) -> Iterator[Process]:
        return self._http.pages(Process, self._path + "/processes")

    def process(self, pid: int) -> Process:
        return self._http.ask(Process, Call("GET", f"{self._path}/processes/{pid:d}"))

    def kill(self, pid: int, signal: str = "KILL") -> None:
        self._http.read(Call("DELETE", f"{self._path}/processes/{pid:d}", query={"signal": signal}))

    def attach(self, pid: int, offset: int = 0) -> Attachment:
        """Connects to a process, and replays its output from offset."""
        path = f"{self._path}/processes/{pid:d}/attach"
        return Attachment(WebSocket.open(self._http, path, {"offset": offset}, "the process"), offset)
