"""Keeps a sandbox's Jupyter kernels, one for each context. Package kernels describes the requests and answers.

Standard input is the listening socket. An idle server has no timers, so it uses no CPU.
"""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import json
import os
import pwd
import re
import shutil
import signal
import socket
import sys
import tempfile
import uuid
from collections.abc import Callable
from typing import Any

import zmq
import zmq.asyncio
from jupyter_client.asynchronous.client import AsyncKernelClient
from jupyter_client.connect import write_connection_file
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager

Json = dict[str, Any]

FOLDER = "/run/rouse-kernels"
DEFAULT_LANGUAGES = ("python", "javascript")
MAX_CONTEXTS, MAX_RESULTS, MAX_OUTPUT, PIECE = 64, 1000, 7 << 20, 16 << 10
# In seconds: for a kernel to start, between interrupts, and for interrupted code to stop.
START_LIMIT, INTERRUPT_PAUSE, STOP_LIMIT = 120, 2, 5

FORMS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/javascript": "javascript",
}
COLORS = re.compile(r"\x1b\[[0-9;]*m")
# Code that sets the environment variables in a JSON object, and code that then undoes that.
SET_ENV = {
    "python": (
        "import os as _os; _env = {0}; _env_was = {{n: _os.environ.get(n) for n in _env}}; _os.environ.update(_env)",
        "[_os.environ.pop(n, 0) if v is None else _os.environ.update({n: v}) for n, v in _env_was.items()]",
    ),
    "typescript": (
        "globalThis._envWas = Object.entries({0}).map(([n, v]) => [n, process.env[n], (process.env[n] = v)])",
        "for (const [n, v] of _envWas) v === undefined ? delete process.env[n] : (process.env[n] = v)",
    ),
}


class Refusal(Exception):
    """A request that cannot be served. Its arguments are one of the API's error codes, and a message."""


class Failure(Exception):
    """An end of a run that is reported as the code's own errors are. Its arguments are a name and a message."""


def encode(message: Json) -> bytes:
    return json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode(errors="replace") + b"\n"


class Answer:
    """The way back to one caller. It keeps what a kernel displays within the limits."""

    def __init__(self, writer: asyncio.StreamWriter, whole: bool) -> None:
        self.writer = writer
        # An answer that the edge holds whole has a limit in all, and a stream only for each message.
        self.whole, self.bytes, self.results, self.truncated = whole, 0, 0, False
        self.error: Json | None = None

    async def send(self, message: Json) -> None:
        if not self.writer.is_closing():
            self.writer.write(encode(message))
            with contextlib.suppress(ConnectionError):
                await self.writer.drain()

    async def send_output(self, message: Json) -> None:
        if self.whole:
            self.bytes += len(encode(message))
            self.results += "result" in message
            self.truncated = self.bytes > MAX_OUTPUT or self.results > MAX_RESULTS
        if not self.truncated:
            await self.send(message)

    async def show(self, kind: str, content: Json) -> None:
        if kind == "stream":
            name, text = "stderr" if content["name"] == "stderr" else "stdout", content["text"]
            for at in range(0, len(text), PIECE):
                await self.send_output({name: text[at : at + PIECE]})
        elif kind in ("execute_result", "display_data", "update_display_data") and content["data"]:
            await self.show_result(content["data"], kind == "execute_result")
        elif kind == "error":
            traceback = COLORS.sub("", "\n".join(content["traceback"]))
            self.fail(content["ename"], content["evalue"], traceback)

    async def show_result(self, data: Json, is_main: bool) -> None:
        forms: Json = {form: data[mime] for mime, form in FORMS.items() if isinstance(data.get(mime), str)}
        forms.update(data.get("application/vnd.rouse.table+json", {}))
        if "application/json" in data:
            forms["json"] = data["application/json"]
        while len(encode(forms)) > MAX_OUTPUT - PIECE:
            largest = max(forms, key=lambda form: len(encode({form: forms[form]})))
            del forms[largest]
            await self.send_output({"stderr": f"rouse: a result's {largest} was left out, because it is too large\n"})
        await self.send_output({"result": {"is_main": is_main, **forms}})

    def fail(self, name: str, value: str, traceback: str = "") -> None:
        traceback = traceback or f"{name}: {value}"
        self.error = {"name": name[:256], "value": value[:PIECE], "traceback": traceback[-4 * PIECE :]}


def end_with_server() -> None:
    pr_set_pdeathsig = 1
    ctypes.CDLL(None).prctl(pr_set_pdeathsig, signal.SIGKILL)


class Kernel:
    """One kernel process, and the connection to it."""

    process: asyncio.subprocess.Process

    def __init__(self, spec: KernelSpec) -> None:
        self.spec = spec
        self.folder = tempfile.mkdtemp(dir=FOLDER)
        self.client = AsyncKernelClient(context=zmq.asyncio.Context.instance())
        # What the kernel has sent to the running cell; None says that it has ended. Output between cells is dropped.
        self.inbox: asyncio.Queue[Json | None] | None = None
        self.stopped = False
        self.is_deno = spec.language == "typescript"

    async def start(self, account: pwd.struct_passwd, cwd: str, env: dict[str, str]) -> None:
        file = self.folder + "/connection.json"
        # Unix sockets keep a kernel off the sandbox's ports, but only IPython is known to take them.
        transport, ip = ("ipc", self.folder + "/socket") if self.spec.language == "python" else ("tcp", "127.0.0.1")
        _, info = write_connection_file(file, transport=transport, ip=ip, key=os.urandom(32).hex().encode())
        for path in (self.folder, file):
            os.chown(path, account.pw_uid, account.pw_gid)
        argv = [word.format(connection_file=file, resource_dir=self.spec.resource_dir) for word in self.spec.argv]
        if argv[0] in ("python", "python3"):
            argv = [sys.executable, *argv[1:], "--HistoryManager.enabled=False"]
        self.process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.DEVNULL,
            cwd=cwd,
            env={**self.spec.env, **env},
            user=account.pw_uid,
            group=account.pw_gid,
            extra_groups=os.getgrouplist(account.pw_name, account.pw_gid),
            start_new_session=True,
            preexec_fn=end_with_server,
        )
        self.client.load_connection_info(info)
        self.client.start_channels(stdin=False, hb=False)
        self.watching = asyncio.create_task(self.watch())

    async def watch(self) -> None:
        """Reads the kernel's channels until it ends, and then cleans up."""

        async def read(channel: Any) -> None:
            while True:
                with contextlib.suppress(ValueError):  # The message is malformed.
                    message = await channel.get_msg()
                    if self.inbox and channel is self.client.iopub_channel:
                        self.inbox.put_nowait(message)
                await asyncio.sleep(0)

        channels = (self.client.iopub_channel, self.client.shell_channel, self.client.control_channel)
        readers = [asyncio.create_task(read(channel)) for channel in channels]
        await self.process.wait()
        self.signal(signal.SIGKILL)
        for reader in readers:
            reader.cancel()
        await asyncio.wait(readers)
        for channel in channels:
            channel.close()
        shutil.rmtree(self.folder, ignore_errors=True)
        if self.inbox:
            self.inbox.put_nowait(None)

    def check_alive(self) -> None:
        code = self.process.returncode
        if self.stopped:
            raise Failure("KernelDied", "the context was restarted or removed")
        if code is not None:
            how = "was killed, probably for lack of memory" if code == -signal.SIGKILL else f"ended with code {code}"
            raise Failure("KernelDied", f"the kernel {how}; its variables are lost, and the next run gets a new kernel")

    async def ask(self, send: Callable[[], str], answer: Answer | None = None) -> None:
        """Sends a request, and shows what the kernel publishes until it has dealt with the request."""
        self.check_alive()
        self.inbox = asyncio.Queue()
        try:
            request, last = send(), ""
            while message := await self.inbox.get():
                content = message["content"]
                if last == message["msg_type"]:
                    return
                if not last and content.get("execution_state") == "idle":
                    if message["parent_header"].get("msg_id") != request:
                        continue
                    if not (self.is_deno and answer):
                        return
                    # Deno says that it is idle before it has sent all the output, so send a mark behind the output.
                    last = "rouse_end"
                    self.client.execute(f"Deno.jupyter.broadcast('{last}', {{}})", silent=True)
                if answer:
                    await answer.show(message["msg_type"], content)
            self.check_alive()
        finally:
            self.inbox = None

    async def await_ready(self) -> None:
        # What a kernel publishes is lost until this end has subscribed, so ask until an answer arrives.
        while True:
            with contextlib.suppress(TimeoutError):
                return await asyncio.wait_for(self.ask(self.client.kernel_info), 0.5)

    async def execute(self, code: str, answer: Answer | None = None) -> None:
        """Runs a cell. Without an answer to show it in, the cell leaves no trace in the kernel's history."""
        await self.ask(
            lambda: self.client.execute(code, silent=not answer, allow_stdin=False, stop_on_error=False),
            answer,
        )

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    async def is_computing(self) -> bool:
        def ticks() -> int:
            with open(f"/proc/{self.process.pid}/stat") as stat:
                return sum(map(int, stat.read().rpartition(")")[2].split()[11:13]))

        try:
            before = ticks()
            await asyncio.sleep(0.3)
            return ticks() - before > 2
        except OSError:
            return False

    async def interrupt(self) -> None:
        # If Deno is interrupted while it awaits a promise, it drops the callback, and the cell never ends.
        if (self.is_deno and not await self.is_computing()) or self.process.returncode is not None:
            return
        if self.spec.interrupt_mode == "message":
            self.client.control_channel.send(self.client.session.msg("interrupt_request", {}))
        else:
            self.signal(signal.SIGINT)

    async def stop(self) -> None:
        self.stopped = True
        if self.process.returncode is None:
            self.signal(signal.SIGKILL)
        await self.watching


def find_spec(language: str) -> KernelSpec:
    manager = KernelSpecManager()
    specs = {name: manager.get_kernel_spec(name) for name in manager.find_kernel_specs()}
    for name, spec in specs.items():
        if language in (name, spec.language.lower()):
            return spec
    if language in DEFAULT_LANGUAGES:
        raise Refusal("FEATURE_UNSUPPORTED", f"the sandbox has no Jupyter kernel for {language}")
    have = {spec.language.lower() for spec in specs.values()} | set(specs).intersection(DEFAULT_LANGUAGES)
    raise Refusal("INVALID_REQUEST", f"language must be one of {', '.join(sorted(have))}, not {language!r}")


def find_account(name: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwuid(int(name)) if name.isdigit() else pwd.getpwnam(name or "user")
    except KeyError:
        if name:
            raise Refusal("INVALID_REQUEST", f"user {name!r} is not in the sandbox's /etc/passwd") from None
        return pwd.getpwuid(0)


class Context:
    """A kernel that is started when it is needed, and that runs one cell at a time."""

    def __init__(self, id: str, language: str, user: str = "", cwd: str = "") -> None:
        self.id, self.language, self.spec, self.account = id, language, find_spec(language), find_account(user)
        self.cwd = os.path.normpath(os.path.join(self.account.pw_dir, re.sub(r"^~(/|$)", "", cwd)))
        self.kernel: Kernel | None = None
        self.count = 0
        self.removed = False
        # turn is held for a cell, and starting for a change of kernel. A restart takes only the second.
        self.turn, self.starting = asyncio.Lock(), asyncio.Lock()
        # stubborn is the cell that has been interrupted, for as long as it goes on.
        self.stubborn: asyncio.Task[None] | None = None

    def describe(self) -> Json:
        return {"id": self.id, "language": self.language, "cwd": self.cwd, "user": self.account.pw_name}

    async def start(self, request: Json) -> Kernel:
        async with self.starting:
            if self.removed:
                raise Refusal("NOT_FOUND", "the context has been removed")
            if not self.kernel:
                self.kernel, self.count = await self.new_kernel(request), 0
            return self.kernel

    async def new_kernel(self, request: Json) -> Kernel:
        if not os.path.isdir(self.cwd):
            raise Refusal("INVALID_REQUEST", f"cwd {self.cwd!r} is not a folder in the sandbox")
        name, kernel = self.account.pw_name, Kernel(self.spec)
        env = {**request["environ"], "HOME": self.account.pw_dir, "USER": name, "LOGNAME": name, "PWD": self.cwd}
        del env["SANDBOX_COMMAND_ID"]
        try:
            await kernel.start(self.account, self.cwd, env)
        except OSError as error:
            shutil.rmtree(kernel.folder, ignore_errors=True)
            raise Refusal("INVALID_REQUEST", f"the kernel cannot be started as {name}: {error}") from None
        try:
            await asyncio.wait_for(kernel.await_ready(), START_LIMIT)
            await kernel.execute(request["startup"].get(self.spec.language, ""))
        except (Failure, TimeoutError):
            await kernel.stop()
            detail = f"the kernel for {self.language} did not start; its exit code was {kernel.process.returncode}"
            raise Refusal("BAD_GATEWAY", detail) from None
        return kernel

    async def stop(self) -> None:
        async with self.starting:
            kernel, self.kernel = self.kernel, None
            if kernel:
                await kernel.stop()

    async def run(self, request: Json, answer: Answer, hang_up: asyncio.Future[Any]) -> None:
        if request.get("env") and self.spec.language not in SET_ENV:
            raise Refusal("INVALID_REQUEST", f"env cannot be given for {self.language}")
        await self.start(request)
        if self.stubborn and not (await asyncio.wait([self.stubborn], timeout=STOP_LIMIT))[0]:
            return answer.fail(
                "ContextBusy", "earlier code was interrupted and has not stopped; wait, or restart the context"
            )
        if hang_up.done():
            return
        began = asyncio.Event()
        cell = asyncio.create_task(self.run_cell(request, answer, began))
        timeout = request.get("timeout_seconds")
        await asyncio.wait([cell, hang_up], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if cell.done():
            return cell.result()
        if not began.is_set():
            cell.cancel()
            outcome = "did not start, because earlier code was running"
        else:
            self.stubborn = stopping = asyncio.create_task(self.interrupt(cell))
            await asyncio.wait([stopping], timeout=STOP_LIMIT)
            outcome = (
                "was interrupted"
                if cell.done()
                else "was interrupted and has not stopped; wait, or restart the context"
            )
        earlier = answer.error or {}
        if earlier.get("name") != "KernelDied":
            answer.fail("TimeoutError", f"after {timeout} s the code {outcome}", earlier.get("traceback", ""))
        answer.error = {**(answer.error or {}), "timed_out": True}

    async def run_cell(self, request: Json, answer: Answer, began: asyncio.Event) -> None:
        async with self.turn:
            began.set()
            kernel = await self.start(request)
            env = request.get("env")
            try:
                self.count += 1
                await answer.send({"execution_count": self.count})
                if env:
                    await kernel.execute(SET_ENV[self.spec.language][0].format(json.dumps(env, ensure_ascii=False)))
                await kernel.execute(request.get("code", ""), answer)
                if env:
                    await kernel.execute(SET_ENV[self.spec.language][1])
            except Failure as failure:
                answer.fail(*failure.args)
                if self.kernel is kernel:
                    self.kernel = None

    async def interrupt(self, cell: asyncio.Task[None]) -> None:
        # A kernel ignores an interrupt that comes just before a cell, and code can catch one.
        while not cell.done():
            if self.kernel:
                await self.kernel.interrupt()
            await asyncio.wait([cell], timeout=INTERRUPT_PAUSE)


class Server:
    """The contexts. A language's default context has the language's name as its ID."""

    def __init__(self) -> None:
        self.contexts: dict[str, Context] = {}
        for language in DEFAULT_LANGUAGES:
            with contextlib.suppress(Refusal):
                self.default(language)

    def default(self, language: str) -> Context:
        if language not in self.contexts:
            self.contexts[language] = Context(language, language)
        return self.contexts[language]

    def find(self, request: Json) -> Context:
        if "context" not in request:
            return self.default(request["language"])
        if request["context"] not in self.contexts:
            raise Refusal("NOT_FOUND", "there is no such context; contexts end when their sandbox stops")
        return self.contexts[request["context"]]

    async def create(self, request: Json) -> Context:
        if len(self.contexts) >= MAX_CONTEXTS:
            raise Refusal("QUOTA_EXCEEDED", f"the limit of {MAX_CONTEXTS} contexts is reached")
        context = Context(str(uuid.uuid4()), request["language"], request.get("user", ""), request.get("cwd", ""))
        await context.start(request)
        self.contexts[context.id] = context
        return context

    async def remove(self, context: Context) -> None:
        if context.id != context.language:
            context.removed = True
            del self.contexts[context.id]
        await context.stop()

    async def act(self, request: Json, answer: Answer, hang_up: asyncio.Future[Any]) -> None:
        action = request["action"]
        if action == "run":
            await self.find(request).run(request, answer, hang_up)
        elif action == "list":
            for context in list(self.contexts.values()):
                await answer.send({"context": context.describe()})
        elif action == "create":
            await answer.send({"context": (await self.create(request)).describe()})
        elif action == "restart":
            context = self.find(request)
            await context.stop()
            await context.start(request)
        elif action == "remove":
            await self.remove(self.find(request))
        else:
            raise Refusal(
                "FEATURE_UNSUPPORTED", "the sandbox's kernels are from an earlier release; restart the sandbox"
            )

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async def await_hang_up() -> None:
            with contextlib.suppress(ConnectionError):
                await reader.read()

        with contextlib.closing(writer):
            request = json.loads(await reader.readline())
            answer, hang_up = Answer(writer, request.get("whole", False)), asyncio.create_task(await_hang_up())
            try:
                await self.act(request, answer, hang_up)
            except Refusal as refusal:
                return await answer.send({"problem": dict(zip(("code", "detail"), refusal.args, strict=True))})
            if answer.error:
                await answer.send({"error": answer.error})
            await answer.send({"end": True, "truncated": answer.truncated})


async def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    os.makedirs(FOLDER, mode=0o711, exist_ok=True)
    # With a limit, a kernel would drop output that this end is slow to read.
    zmq.asyncio.Context.instance().setsockopt(zmq.RCVHWM, 0)
    server = await asyncio.start_unix_server(Server().serve, sock=socket.socket(fileno=0), limit=16 << 20)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
