"""Makes each kind of call with E2B's Python SDKs, which get only environment variables.

The argument is sync or async. The same checks serve both, because `done` waits only for what can be waited for.
"""

import asyncio
import inspect
import sys
import time
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager

import e2b
import e2b_code_interpreter

ASYNC = sys.argv[1] == "async"
Sandbox = e2b.AsyncSandbox if ASYNC else e2b.Sandbox
Interpreter = e2b_code_interpreter.AsyncSandbox if ASYNC else e2b_code_interpreter.Sandbox
LABEL = {"run & id": f"{uuid.uuid4()} 100%"}


async def done(value):
    return await value if inspect.isawaitable(value) else value


def equal(got, want):
    assert got == want, f"got {got!r:.300}, want {want!r:.300}"


@contextmanager
def raises(kind, mention=""):
    try:
        yield
    except kind as error:
        assert mention in str(error), error
    else:
        raise AssertionError(f"no {kind.__name__}")


async def until(holds):
    deadline = time.monotonic() + 60
    while not await done(holds()):
        assert time.monotonic() < deadline, "gave up waiting"
        await asyncio.sleep(0.05)


async def create(template=None, **options):
    return await done(Sandbox.create(template, metadata=LABEL, **options))


async def sh(box, line, **options):
    return (await done(box.commands.run(line, **options))).stdout


def fetch(url, data=None, headers=None):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, data, headers or {})) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""


async def commands(box):
    equal(await sh(box, "echo $USER $PWD $A $B; sudo id -u; cat", envs={"B": "é"}), "user /home/user a é\n0\n")
    equal(await sh(box, "id -un; pwd", user="root", cwd="/tmp"), "root\n/tmp\n")
    equal(await sh(box, "head -c 3000000 /dev/zero"), "\0" * 3_000_000)
    with raises(e2b.CommandExitException, "code 3 and error:\nbad"):
        await sh(box, "echo bad >&2; exit 3")
    with raises(e2b.TimeoutException):
        await sh(box, "sleep 600", timeout=0.5)

    cat = await done(box.commands.run("cat", background=True, stdin=True))
    listed = {p.pid: (p.cmd, p.args) for p in await done(box.commands.list())}
    equal(listed[cat.pid], ("/bin/bash", ["-l", "-c", "cat"]))
    await done(cat.send_stdin("one "))
    if ASYNC:
        async with await done(box.commands.stream_input(cat.pid)) as stream:
            await stream.send("two")
    else:
        box.commands.stream_input(cat.pid, ["t", b"wo"])
    await done(cat.close_stdin())
    equal((await done(cat.wait())).stdout, "one two")

    sleeper = await done(box.commands.run("sleep 600", background=True))
    equal([await done(box.commands.kill(sleeper.pid)) for _ in range(2)], [True, False])
    with raises(e2b.NotFoundException):
        await done(box.commands.connect(sleeper.pid))


async def terminal(box):
    shown = []
    shell = await done(box.pty.create(e2b.PtySize(rows=24, cols=80), **({"on_data": shown.append} if ASYNC else {})))
    await done(box.pty.resize(shell.pid, e2b.PtySize(rows=30, cols=100)))
    await done(box.pty.send_stdin(shell.pid, b"stty size; exit\n"))
    await done(shell.wait() if ASYNC else shell.wait(on_pty=shown.append))
    assert b"30 100" in b"".join(shown), shown


async def files(box):
    equal((await done(box.files.write("a/é.txt", "text", metadata={"by": "me"}))).path, "/home/user/a/é.txt")
    await done(box.files.write_files([{"path": "/srv/b/1", "data": b"\xff"}, {"path": "/srv/b/c/2", "data": ""}]))
    await done(box.files.write("packed", "z" * 100_000, gzip=True, use_octet_stream=True))
    equal(await done(box.files.read("/srv/b/1", format="bytes")), b"\xff")
    equal(await done(box.files.read("packed")), "z" * 100_000)
    equal(await sh(box, "stat -c %U /srv/b /srv/b/1; ln -s a link"), "user\nuser\n")

    info = await done(box.files.rename("a/é.txt", "a/new"))
    equal((info.size, info.owner, info.permissions, info.metadata), (4, "user", "-rw-r--r--", {"by": "me"}))
    equal((await done(box.files.get_info("link"))).symlink_target, "/home/user/a")
    equal([e.path for e in await done(box.files.list("/srv/b", depth=2))], ["/srv/b/1", "/srv/b/c", "/srv/b/c/2"])
    equal([await done(box.files.make_dir("d/e")) for _ in range(2)], [True, False])
    await done(box.files.remove("d"))
    equal(await done(box.files.exists("d")), False)
    with raises(e2b.FileNotFoundException):
        await done(box.files.read("none"))
    with raises(e2b.InvalidArgumentException, "not a regular file"):
        await done(box.files.read("a"))

    equal(fetch(box.download_url("a/new", use_signature_expiration=60)), (200, "text"))
    equal(fetch(box.download_url("a/new", use_signature_expiration=-60))[0], 401)
    equal(fetch(box.download_url("a/new").replace("new", "old"))[0], 401)
    equal(fetch(box.download_url("a/new"), b"a signature for reading does not write")[0], 401)
    equal(fetch(box.upload_url("a/sent"), b"sent")[0], 200)
    equal(await done(box.files.read("a/sent")), "sent")


async def watches(box):
    events = []
    await done(box.files.make_dir("w/sub"))
    watch = await done(box.files.watch_dir("w", *([events.append] if ASYNC else []), recursive=True))
    await done(box.files.write("w/sub/f", "x"))
    await sh(box, "mv w/sub/f w/g; rm w/g")

    def has_all():
        events.extend([] if ASYNC else watch.get_new_events())
        return len(events) >= 6

    await until(has_all)
    seen = [f"{event.type.value} {event.name}" for event in events]
    equal(seen, ["create sub/f", "chmod sub/f", "write sub/f", "rename sub/f", "create g", "remove g"])
    await done(watch.stop())


async def serve(box):
    await done(box.files.write("site/index.html", "hello"))
    server = await done(box.commands.run("python3 -m http.server -d site 8000", background=True, timeout=0))
    await done(server.disconnect())
    return f"https://{box.get_host(8000)}/"


async def sleep_and_copies(box):
    url = await serve(box)
    equal(fetch(url), (200, "hello"))
    sample = (await done(box.get_metrics()))[0]
    assert 0 < sample.mem_used < sample.mem_total == 512 << 20 and 0 < sample.disk_used < sample.disk_total, sample

    equal([await done(box.pause()) for _ in range(2)], [True, False])
    equal(await done(box.is_running()), False)
    with raises(e2b.SandboxNotRunningException):
        await sh(box, "true")
    await done(box.connect(timeout=1000))
    info = await done(box.get_info())
    assert 900 < info.end_at.timestamp() - time.time() <= 1000, info
    equal((info.state, info.metadata, await sh(box, "echo $A"), fetch(url)), ("running", LABEL, "a\n", (200, "hello")))

    snapshot = await done(box.create_snapshot(name="ready"))
    equal([s.snapshot_id for s in await done(box.list_snapshots().next_items())], [snapshot.snapshot_id])
    private = await create(snapshot.snapshot_id, network={"allow_public_traffic": False})
    equal([await done(Sandbox.delete_snapshot(snapshot.snapshot_id)) for _ in range(2)], [True, False])
    url = f"https://{private.get_host(8000)}/"
    equal(fetch(url, headers={"E2B-Traffic-Access-Token": box.traffic_access_token})[0], 401)
    equal(fetch(url, headers={"E2B-Traffic-Access-Token": private.traffic_access_token}), (200, "hello"))

    (fork,) = await done(box.fork())
    pages, ids = Sandbox.list(e2b.SandboxQuery(metadata=LABEL), limit=2), []
    while pages.has_next:
        ids.append([found.sandbox_id for found in await done(pages.next_items())])
    equal(ids, [[fork.sandbox_id, private.sandbox_id], [box.sandbox_id]])

    equal([await done(box.kill()) for _ in range(2)], [True, False])
    equal(await done(fork.files.read("site/index.html")), "hello")
    with raises(e2b.SandboxNotFoundException):
        await done(Sandbox.connect(box.sandbox_id))
    await done(private.kill())

    waiting = await done(fork.commands.run("sleep 600", background=True))
    await done(fork.set_timeout(1))
    with raises(e2b.SandboxException, "killed or reached its end of life"):
        await done(waiting.wait())


async def auto_resume():
    box = await create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    await sh(box, "echo kept >/dev/shm/memory")
    await done(box.set_timeout(1))

    async def is_paused():
        return not await done(box.is_running())

    await until(is_paused)
    await done(box.set_timeout(300))
    equal(await done(box.files.read("/dev/shm/memory")), "kept\n")
    await done(box.kill())


async def refusals():
    with raises(e2b.AuthenticationException):
        await create(api_key="wrong")
    with raises(e2b.SandboxException, "unheard-of"):
        await create("unheard-of")
    with raises(e2b.SandboxException, "only allowOut, denyOut and allowPublicTraffic are served"):
        await create(network={"mask_request_host": "localhost"})


async def code():
    box = await done(Interpreter.create())
    run = await done(box.run_code("x = 20; print('out'); 'é' * 2"))
    equal((run.logs.stdout, run.text, run.execution_count), (["out\n"], "éé", 1))
    await done(box.pause())
    await done(box.connect())
    equal((await done(box.run_code("x + 1"))).text, "21")
    equal((await done(box.run_code("1 / 0"))).error.name, "ZeroDivisionError")
    if not ASYNC:  # Importing these takes seconds.
        equal(box.run_code("import pandas; pandas.DataFrame({'a': [x]})").results[0].data, {"a": [20]})
        chart = box.run_code("import matplotlib.pyplot as plt; plt.plot([1, x]); plt.show()").results[0]
        equal(chart.png[:11], "iVBORw0KGgo")

    context = await done(box.create_code_context(language="javascript", cwd="/tmp"))
    equal((await done(box.run_code("let y = process.cwd(); y", context=context))).text, "/tmp")
    await done(box.restart_code_context(context))
    equal((await done(box.run_code("y", context=context))).error.name, "ReferenceError")
    assert context.id in [found.id for found in await done(box.list_code_contexts())]
    await done(box.remove_code_context(context))
    assert context.id not in [found.id for found in await done(box.list_code_contexts())]
    await done(box.kill())


async def main():
    box = await create(envs={"A": "a"})
    for check in commands, terminal, files, watches, sleep_and_copies:
        await check(box)
    await auto_resume()
    await refusals()
    await code()
    print("all calls worked")


asyncio.run(main())
