"""What commands and code take and give."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

from .models import ChunkEvent


@dataclass(frozen=True)
class Output:
    """Some of a command's output. A terminal has only stdout."""

    stream: Literal["stdout", "stderr"]
    data: bytes


def output_of(name: str, data: bytes) -> Output:
    """Reads a server-sent event whose name is stdout or stderr."""
    event = ChunkEvent.model_validate_json(data)
    chunk = base64.b64decode(event.chunk_base64) if event.chunk_base64 else event.chunk.encode()
    return Output("stdout" if name == "stdout" else "stderr", chunk)


class CodeOptions(TypedDict):
    language: NotRequired[str]
    context: NotRequired[str]
    env: NotRequired[dict[str, str]]
    timeout_seconds: NotRequired[float]


class Options(TypedDict):
    cwd: NotRequired[str]
    env: NotRequired[dict[str, str]]
    user: NotRequired[str]
    service: NotRequired[str]
    upload: NotRequired[str]
    stdin: NotRequired[str | bytes | bytearray]
    timeout_seconds: NotRequired[float]


def command_request(command: str | Sequence[str], options: Options) -> dict[str, object]:
    request: dict[str, object] = dict(options)
    if isinstance(stdin := options.get("stdin"), bytes | bytearray):
        del request["stdin"]
        request["stdin_base64"] = base64.b64encode(stdin).decode()
    if isinstance(command, str):
        return {"cmd": command, **request}
    return {"command": command[0] if command else "", "args": list(command[1:]), **request}
