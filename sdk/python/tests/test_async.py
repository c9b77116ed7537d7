"""The client for threads is generated from this one, so test_sdk.py covers each call. These cover what differs."""

import asyncio
import functools
import inspect
import io
from collections.abc import Awaitable, Callable
from pathlib import Path

import pytest
import rouse
from test_sdk import BYTES, proxy


def with_sandbox(test: Callable[..., Awaitable[None]]) -> Callable[..., None]:
    """Runs a coroutine as a test. Its first argument is a sandbox, and the others are fixtures."""

    async def run(**fixtures: object) -> None:
        async with rouse.AsyncClient() as client:
            async with await client.create(persistent=True, memory_mb=128) as sandbox:
                await test(sandbox, **fixtures)
            assert (await sandbox.info()).state == "deleted"

    @functools.wraps(test)
    def wrapper(**fixtures: object) -> None:
        asyncio.run(run(**fixtures))

    wrapper.__signature__ = inspect.Signature(list(inspect.signature(test).parameters.values())[1:])
    return wrapper


async def until(sandbox: rouse.AsyncSandbox, condition: str) -> None:
    assert (await sandbox.exec(f"until {condition}; do sleep 0.05; done", timeout_seconds=60)).exit_code == 0


@with_sandbox
async def test_calls_run_at_once_and_callbacks_are_awaited(sandbox: rouse.AsyncSandbox) -> None:
    scoped = sandbox.scoped()

    async def answer(output: rouse.Output) -> None:
        await scoped.files.write("/answer", output.data)

    wait = "until cat /answer 2>/dev/null; do sleep 0.05; done"
    waiting, _ = await asyncio.gather(scoped.exec(wait, timeout_seconds=60), scoped.stream("echo hello", answer))
    assert waiting.stdout == "hello\n"


@with_sandbox
async def test_cancelling_kills_the_command(sandbox: rouse.AsyncSandbox) -> None:
    line = "echo; sleep 600; echo"

    async def stall(_: rouse.Output) -> None:
        await asyncio.Event().wait()

    for call in (sandbox.exec(line), sandbox.stream(line, str), sandbox.stream(line, stall)):
        task = asyncio.create_task(call)
        await until(sandbox, "ps | grep -q 'slee[p] 600$'")
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await until(sandbox, "! ps | grep -q 'slee[p] 600'")


@with_sandbox
async def test_files_and_folders(sandbox: rouse.AsyncSandbox, tmp_path: Path) -> None:
    proxy("busy", "/fs")
    await sandbox.files.write("/app/a", io.BytesIO(BYTES))
    await sandbox.files.download_folder("/app", tmp_path)
    await sandbox.files.upload_folder(tmp_path, "/copy")
    assert [entry.name async for entry in sandbox.files.list("/copy")] == ["a"]
    assert b"".join([part async for part in await sandbox.files.download("/copy/a")]) == BYTES


@with_sandbox
async def test_streams_go_on_after_a_cut_and_another_task_can_close_them(sandbox: rouse.AsyncSandbox) -> None:
    async with await sandbox.follow_events() as events:
        proxy("cut")
        await sandbox.pause()
        assert (await anext(events)).to == "paused"
    async with await sandbox.files.watch("/home") as changes, await sandbox.follow_events() as events:
        waiting = asyncio.gather(anext(changes, None), anext(events, None))
        await sandbox.exec("true")
        await changes.close()
        await events.close()
        assert await waiting == [None, None]


@with_sandbox
async def test_sockets_send_while_they_receive(sandbox: rouse.AsyncSandbox) -> None:
    data = BYTES * 32  # More than every buffer on the way holds.
    await sandbox.set_service("echo", cmd="exec nc -ll -p 7000 -e cat")
    async with await sandbox.connect(7000) as connection:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(connection.receive(), 0.01)  # It must leave the connection usable.

        async def send() -> None:
            await connection.send(data)
            await connection.end_input()

        sending = asyncio.create_task(send())
        assert b"".join([part async for part in connection]) == data
        await sending
    async with await sandbox.attach((await sandbox.start(f"head -c {len(data)}")).pid) as process:
        _, exit = await asyncio.gather(process.write(data), process.wait())
        assert (exit.exit_code, process.offset, process.missed) == (0, len(data), 0)
