"""A sandbox's code interpreter."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Unpack

from .._commands import CodeOptions, Output, output_of
from .._errors import DisconnectedError
from ..models import CodeContext, CodeError, CodeExecution, CodeResult
from ..params import CodeContextRequest
from ._http import HTTP, Call, segment
from ._runtime import result_of
from ._streams import messages


class AsyncCode:
    """Runs Python or JavaScript in contexts, which keep their variables across calls, hibernation and forks.

    If `run` or `stream` is cancelled or interrupted, so is its code.
    """

    def __init__(self, http: HTTP, path: str) -> None:
        self._http = http
        self._path = path + "/code"
        self._contexts = self._path + "/contexts"

    async def run(self, code: str, **options: Unpack[CodeOptions]) -> CodeExecution:
        """Runs code to its end. An exception in the code raises nothing, and is the execution's `error`."""
        return await self._http.ask(CodeExecution, Call("POST", self._path, {"code": code, **options}))

    async def stream(
        self,
        code: str,
        on_output: Callable[[Output], object],
        on_result: Callable[[CodeResult], object] | None = None,
        **options: Unpack[CodeOptions],
    ) -> CodeError | None:
        """Passes on the code's output and results as they come, and returns its exception if it has one."""
        exception = None
        answer = await self._http.send(Call("POST", self._path + "/stream", {"code": code, **options}))
        async with aclosing(messages(answer)) as events:
            async for name, data in events:
                if name == "end":
                    return exception
                if name in ("stdout", "stderr"):
                    await result_of(on_output(output_of(name, data)))
                elif name == "result" and on_result:
                    await result_of(on_result(CodeResult.model_validate_json(data)))
                elif name == "exception":
                    exception = CodeError.model_validate_json(data)
        raise DisconnectedError("the output ended before the code did")

    async def create_context(self, **request: Unpack[CodeContextRequest]) -> CodeContext:
        """Starts a context with variables of its own. To use it, give its ID as `context`."""
        return await self._http.ask(CodeContext, Call("POST", self._contexts, request, creates=True))

    def contexts(self) -> AsyncIterator[CodeContext]:
        """A language's default context has the language's name as its ID."""
        return self._http.pages(CodeContext, self._contexts)

    async def restart_context(self, context_id: str) -> None:
        """Ends the code that a context is running, and clears its variables."""
        await self._http.read(Call("POST", self._contexts + segment(context_id) + "/restart"))

    async def remove_context(self, context_id: str) -> None:
        await self._http.read(Call("DELETE", self._contexts + segment(context_id)))
