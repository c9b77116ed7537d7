"""Drives Rouse with PandaStack's published Python client, unchanged. The Go test beside this folder starts it."""

import base64
import os

import pytest
from pandastack import Client, NotFoundError, Sandbox, SandboxTimeout

assert os.environ["PANDASTACK_API"].startswith("http://127.0.0.1:"), "the client must point at the test's server"
client = Client(timeout=120)

served = Sandbox.get(os.environ["SANDBOX"])
assert list(served.logs(stream="stdout")) == ["first", "second"]
assert next(served.logs(stream="stdout", follow=True)) == "first"
assert "code-interpreter" in [template.name for template in client.templates.list()]

box = client.sandboxes.create(ttl_seconds=600, metadata={"task": "sdk"})
assert [(s.id, s.metadata) for s in Sandbox.list()] == [(served.id, {}), (box.id, {"task": "sdk"})]
failed = box.exec("echo out; echo err >&2; exit 3")
assert (failed.stdout, failed.stderr, failed.exit_code) == ("out\n", "err\n", 3)
chunks: list[str] = []
assert (box.exec_stream("echo é; exit 4", on_stdout=chunks.append), chunks) == (4, ["é\n"])
assert box.run_code("print(6 * 7)").stdout == "42\n"
box.filesystem.write("/work/a b.txt", "héllo")
assert box.filesystem.read("/work/a b.txt").decode() == "héllo"
assert [(entry.path, entry.size) for entry in box.filesystem.listdir("/work")] == [("/work/a b.txt", 6)]
assert not box.filesystem.exists("/none")
assert box.set_ttl(1200)["ttl_seconds"] == 1200
assert box.set_persistent(True)["persistent"]

with box.create_code_context() as context:
    assert context.run_code("x = 41; print('set')").logs == {"stdout": "set\n", "stderr": ""}
    box.hibernate()
    assert context.run_code("x + 1").text == "42"
    assert context.run_code("{'x': x}").results[0].json == {"x": 41}
    assert base64.b64decode(context.run_code("display({'image/png': 'aW1hZ2U='}, raw=True)").png) == b"image"
    broken = context.run_code("x / 0")
    assert broken.exit_code == 1 and "ZeroDivisionError" in broken.error
    with pytest.raises(SandboxTimeout):
        context.run_code("while True: pass", timeout_seconds=0.2)
with pytest.raises(NotFoundError):
    context.run_code("x")

snapshots = [served.snapshot(), box.snapshot()]
assert [snapshot["id"] for snapshot in client.snapshots.list()] == snapshots[::-1]
assert [snapshot["id"] for snapshot in client.snapshots.list(sandbox_id=box.id)] == snapshots[1:]
client.snapshots.delete(snapshots[0])
assert client.snapshots.list() == [client.snapshots.get(snapshots[1])]

winner, loser = box.fork_tree(2)
assert winner.promote(cleanup_siblings=True)["deleted"] == [loser.id]
box.kill()
with winner:
    assert winner.exec("cat /work/*", check=True).stdout == "héllo"
print("all calls worked")
