"""e2e/sdks_test.go runs these against a Rouse that has the code-interpreter template."""

import asyncio
import base64
from collections.abc import Iterator

import pytest
import rouse


@pytest.fixture(scope="module")
def sandbox() -> Iterator[rouse.Sandbox]:
    with rouse.Client() as client, client.create(template="code-interpreter") as sandbox:
        yield sandbox


def test_run_and_stream(sandbox: rouse.Sandbox) -> None:
    execution = sandbox.code.run("import os; a = 6; print(os.environ['A']); {'a': a}", env={"A": "é"})
    assert (execution.stdout, execution.error, [r.json_ for r in execution.results]) == ("é\n", None, [{"a": 6}])
    outputs, results = [], []
    code = "print(a, flush=True); display({'image/png': 'AAE='}, raw=True); a / 0"
    error = sandbox.scoped().code.stream(code, outputs.append, results.append)
    assert (b"".join(output.data for output in outputs), error.name) == (b"6\n", "ZeroDivisionError")
    assert [base64.b64decode(result.png) for result in results] == [b"\0\1"]


def test_contexts(sandbox: rouse.Sandbox) -> None:
    code = sandbox.code
    context = code.create_context(cwd="/tmp")
    assert context in list(code.contexts())
    assert code.run("import os; os.getcwd()", context=context.id).results[0].text.strip("'") == "/tmp"
    code.restart_context(context.id)
    assert code.run("os", context=context.id).error.name == "NameError"
    code.remove_context(context.id)
    with pytest.raises(rouse.NotFoundError):
        code.run("1", context=context.id)


def test_cancelling_interrupts_the_code(sandbox: rouse.Sandbox) -> None:
    async def cancel() -> None:
        async with rouse.AsyncClient() as client:
            code = "import time; b = 7; print(flush=True); time.sleep(600)"
            task = asyncio.create_task(client.sandbox(sandbox.id).code.stream(code, lambda _: task.cancel()))
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(cancel())
    assert sandbox.code.run("b", timeout_seconds=60).results[0].text == "7"
