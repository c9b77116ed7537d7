"""e2e/sdks_test.go runs these against a real Rouse, behind a proxy that injects faults."""

import hashlib
import io
import json
import os
import socket
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
import rouse

assert os.environ["ROUSE_URL"].startswith("http://127.0.0.1:")
BYTES = bytes(range(256)) * 4096


def proxy(action, suffix=""):
    """Returns how many requests for a path with that suffix the proxy has seen."""
    return int(httpx.post(f"{os.environ['FAULTS_URL']}/{action}", content=suffix, timeout=120).raise_for_status().text)


def visit(url):
    url = httpx.URL(url)
    return httpx.get(url.copy_with(host="127.0.0.1"), headers={"Host": url.netloc.decode()}, timeout=120)


def tar_of(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return archive.getvalue()


def serve(sandbox, port, program):
    """Runs program for each connection to port."""
    sandbox.set_service(f"port-{port}", cmd=f"exec nc -ll -p {port} -e {program}")


@pytest.fixture(scope="module")
def client():
    with rouse.Client() as client:
        yield client


@pytest.fixture
def sandbox(client):
    with client.create(persistent=True, memory_mb=128) as sandbox:
        yield sandbox


def test_lifecycle_and_deletion_on_exit(client):
    with pytest.raises(ZeroDivisionError), client.create(name="Life", metadata={"a": "b=c"}) as sandbox:
        assert [s.id for s in client.list(metadata={"a": "b=c"})] == [sandbox.id]
        steps = [sandbox.pause, sandbox.resume, sandbox.hibernate, sandbox.resume, sandbox.restart, sandbox.stop]
        assert [step().state for step in steps] == ["paused", "running", "hibernated", "running", "running", "stopped"]
        with pytest.raises(rouse.ConflictError) as refused:
            client.sandbox("life").exec("true")
        assert (refused.value.status, refused.value.code) == (409, "SANDBOX_NOT_RUNNING")
        assert sandbox.set_lifecycle(persistent=True, idle_timeout_seconds=0).persistent
        assert sandbox.lifecycle().idle_timeout_seconds == 0
        assert sandbox.usage().running_seconds > 0
        raise ZeroDivisionError
    assert sandbox.info().state == "deleted"


def test_errors_are_typed(client):
    with pytest.raises(rouse.InvalidError, match="disk_gb"):
        client.create(disk_gb=15)
    with pytest.raises(rouse.UnauthorizedError):
        next(rouse.Client(api_key="wrong").list())
    for ref in ["nobody", "", "..", "../keys"]:
        with pytest.raises(rouse.NotFoundError):
            client.sandbox(ref).info()
    with pytest.raises(rouse.DisconnectedError):
        rouse.Client("http://127.0.0.1:1").create()
    with pytest.raises(rouse.RouseError, match="must look like"):
        rouse.Client("127.0.0.1:8080")
    next(rouse.Client(os.environ["ROUSE_URL"] + "/\r\n", "\ufeff" + os.environ["ROUSE_API_KEY"] + "\r\n").events())


def test_commands(sandbox):
    result = sandbox.exec("cat; echo $A >&2; exit 3", stdin="é", env={"A": "b"})
    assert (result.stdout, result.stderr, result.exit_code) == ("é", "b\n", 3)
    assert sandbox.exec(["echo", "$A; b"]).stdout == "$A; b\n"
    sandbox.files.write("/a", BYTES)
    for command, want in {"cat /a": BYTES, "printf 'a\u2028b\x85c'": "a\u2028b\x85c".encode()}.items():
        outputs = []
        assert sandbox.stream(command + "; exit 2", outputs.append).exit_code == 2
        assert b"".join(output.data for output in outputs) == want
    assert sandbox.stream("sleep 60", print, timeout_seconds=0.1).timed_out


def test_terminal(sandbox):
    pid = sandbox.start("read -r _; stty size; read -r _; exit 7", pty={"cols": 80, "rows": 24}).pid
    with sandbox.attach(pid) as terminal:
        terminal.resize(100, 30)
        terminal.write("\n")
        seen = b""
        for output in terminal:
            seen += output.data
            if b"30 100" in seen:
                break
    with sandbox.attach(pid, terminal.offset) as again:
        again.write("\n")
        assert b"30 100" not in b"".join(output.data for output in again)
        assert again.wait().exit_code == 7
    pid = sandbox.start("cat; exec sleep 60").pid
    assert pid in [process.pid for process in sandbox.processes()]
    with sandbox.attach(pid) as process:
        process.end_input()
        sandbox.kill(pid, "TERM")
        assert process.wait().exit_code == 143


def test_users_and_a_saved_template(sandbox):
    files = sandbox.files.as_user("nobody")
    files.write("/tmp/a", "x")
    files.move("/tmp/a", "/tmp/new/b")
    result = sandbox.exec("echo $(id -un) $(stat -c %U /tmp/new /tmp/new/b)", user="nobody")
    assert result.stdout == "nobody nobody nobody\n"
    with pytest.raises(rouse.APIError, match="permission denied"):
        list(files.list("/root"))
    assert sandbox.save_template(name="python", overrides={"entrypoint": ["a", "b"]}).entrypoint == ["a", "b"]


def test_files_and_watch(sandbox):
    files = sandbox.files
    files.make_dir("/w")
    with files.watch("/w") as changes:
        files.write("/w/a b&é", io.BytesIO(BYTES), mode=0o600)
        change = next(changes)
        assert (change.type, change.path) == ("create", "/w/a b&é")
    assert files.move("/w/a b&é", "/w/b").mode == "0600"
    assert files.read("/w/b") == b"".join(files.download("/w/b")) == BYTES
    assert [(entry.name, entry.size) for entry in files.list("/w")] == [("b", len(BYTES))]
    files.remove("/w", recursive=True)
    with pytest.raises(rouse.NotFoundError):
        files.stat("/w")


def test_snapshots_and_forks(client, sandbox):
    sandbox.files.write("/a", "kept")
    snapshot = sandbox.snapshot(name="s")
    assert list(client.snapshots(sandbox_id=sandbox.id)) == [snapshot]
    with client.create(from_snapshot=snapshot.id) as copy:
        assert copy.files.read_text("/a") == "kept"
    client.delete_snapshot(snapshot.id)
    winner, loser = sandbox.fork_tree(count=2)
    with winner:
        assert winner.promote(cleanup_siblings=True).deleted == [loser.id]


def test_previews_and_logs(sandbox):
    sandbox.files.write("/home/index.html", "hi")
    with sandbox.follow_logs() as lines:
        sandbox.set_service("web", cmd="echo started; exec httpd -f -p 8000 -h /home")
        assert next(lines).line == next(sandbox.logs(service="web")).line == "started"
    url, link = sandbox.set_port(8000).url, sandbox.share(8000)
    assert (visit(url).status_code, visit(link.url).text) == (401, "hi")
    sandbox.unshare(link.id)
    assert sandbox.set_port(8000, visibility="public").url == sandbox.ports()[0].url == url
    sandbox.remove_port(8000)
    sandbox.remove_service("web")
    assert sandbox.services() == []


def test_events_go_on_after_a_lost_connection(sandbox):
    with sandbox.follow_events() as events:
        proxy("cut")
        sandbox.pause()
        assert next(events).to == "paused"
        proxy("cut")
        sandbox.resume()
        assert next(events).to == "running"
        proxy("cut")
        sandbox.delete()
        assert list(events) == []


def test_another_thread_can_close_a_stream(sandbox):
    with sandbox.files.watch("/home") as changes, sandbox.follow_events() as events, ThreadPoolExecutor() as threads:
        waiting = [threads.submit(list, stream) for stream in (changes, events)]
        sandbox.exec("true")
        changes.close()
        events.close()
        assert [loop.result() for loop in waiting] == [[], []]


def test_pages_are_fetched_when_needed(sandbox):
    sandbox.exec("mkdir /many; cd /many; touch a b c d e")
    before, entries = proxy("count", "/fs/dir"), sandbox.files.list("/many")
    assert next(entries).name == "a"
    assert proxy("count", "/fs/dir") == before + 1
    assert [entry.name for entry in entries] == list("bcde")
    assert proxy("count", "/fs/dir") == before + 3


def test_a_lost_answer_creates_one_sandbox(client):
    before = proxy("drop", "/v1/sandboxes")
    with client.create(metadata={"once": "1"}, memory_mb=128) as sandbox:
        assert proxy("count", "/v1/sandboxes") == before + 2
        assert [s.id for s in client.list(metadata={"once": "1"})] == [sandbox.id]


def test_a_command_is_repeated_only_if_it_did_not_run(sandbox):
    for fault, error in {"drop": rouse.DisconnectedError, "gateway": rouse.UnavailableError}.items():
        proxy(fault, "/exec")
        with pytest.raises(error):
            sandbox.exec("echo -n x >>/runs")
    proxy("busy", "/exec")
    began = time.monotonic()
    assert sandbox.exec("echo -n y >>/runs; cat /runs").stdout == "xxy"
    assert time.monotonic() - began >= 1, "Retry-After"
    proxy("busy", "/fs")
    assert sandbox.files.write("/a", io.BytesIO(BYTES)).bytes == len(BYTES)
    proxy("busy", "/exec")
    with pytest.raises(rouse.UnavailableError) as refused:
        rouse.Client(retry_for=0).sandbox(sandbox.id).exec("true")
    assert refused.value.retry_after == 1


def test_a_token_is_renewed_after_a_resume(sandbox):
    scoped, fixed = sandbox.scoped(), rouse.Client(api_key=sandbox.token().token).sandbox(sandbox.id)
    assert scoped.exec("true").exit_code == fixed.exec("true").exit_code == 0
    sandbox.hibernate()
    sandbox.resume()
    assert scoped.exec("echo -n x >>/runs; cat /runs").stdout == "x"
    with pytest.raises(rouse.UnauthorizedError):
        fixed.exec("true")


def test_names_are_bytes(sandbox):
    name = os.fsdecode(b"/tmp/caf\xe9 \xc3\xa9")
    assert sandbox.files.write(name, "text").path == name
    assert sandbox.exec("cd /tmp; echo * | od -An -tx1").stdout.strip() == "63 61 66 e9 20 c3 a9 0a"
    [entry] = sandbox.files.list("/tmp")
    assert sandbox.files.move("/tmp/" + entry.name, name + "2").name == entry.name + "2"
    assert sandbox.files.read_text(name + "2") == "text"


def test_warnings_are_logged_and_stop_takes_options(sandbox, caplog):
    sandbox.set_lifecycle(ttl_seconds=60)
    assert "ttl_seconds has no effect" in caplog.text
    assert sandbox.stop(discard_memory=True).state == "stopped"
    assert list(sandbox.events())[-1].detail == "its memory was discarded"


def test_a_connection_ends_one_way_at_a_time(sandbox):
    serve(sandbox, 7000, "sha256sum")
    before = proxy("busy", "/connect")
    with sandbox.connect(7000) as connection:
        assert proxy("count", "/connect") == before + 2
        connection.send(BYTES)
        connection.end_input()
        connection.end_input()
        with pytest.raises(rouse.RouseError, match="after end_input"):
            connection.send("more")
        assert b"".join(connection).decode() == hashlib.sha256(BYTES).hexdigest() + "  -\n"
        assert connection.receive() == b""
    serve(sandbox, 7001, "echo hello")
    with sandbox.connect(7001) as connection:
        assert b"".join(connection) == b"hello\n"


def test_a_connection_sends_while_it_receives(sandbox):
    serve(sandbox, 7000, "cat")
    data = BYTES * 64  # More than every buffer on the way holds.
    with ThreadPoolExecutor() as threads, sandbox.connect(7000) as connection:
        echo = threads.submit(b"".join, connection)
        connection.send(data)
        connection.end_input()
        assert hashlib.sha256(echo.result()).digest() == hashlib.sha256(data).digest()


def test_a_connection_outlives_a_sleep_and_a_cut_is_an_error(sandbox):
    serve(sandbox, 7000, "cat")
    with sandbox.connect(7000) as connection:
        connection.send("a")
        assert connection.receive() == b"a"
        assert sandbox.hibernate().state == "hibernated"
        connection.send("b")
        assert connection.receive() == b"b"
        proxy("cut")
        for call in (connection.receive, connection.receive, connection.end_input, lambda: connection.send("c")):
            with pytest.raises(rouse.DisconnectedError):
                call()


def test_closing_a_connection_ends_a_loop_and_loses_nothing(sandbox):
    serve(sandbox, 7000, "sh -c 'wc -c >/tmp/part; mv /tmp/part /tmp/count'")
    with ThreadPoolExecutor() as threads, sandbox.connect(7000) as connection:
        waiting = threads.submit(list, connection)
        connection.send(BYTES)
        connection.close()
        assert waiting.result() == []
    count = sandbox.exec("until cat /tmp/count; do sleep 0.05; done", timeout_seconds=60)
    assert count.stdout == f"{len(BYTES)}\n"


def test_a_refused_connection_says_why(client, sandbox):
    with pytest.raises(rouse.NotFoundError):
        client.sandbox("nobody").connect(7000)
    before = proxy("count", "/connect")
    with pytest.raises(rouse.UnavailableError) as refused:
        sandbox.connect(7000)
    assert (refused.value.code, proxy("count", "/connect")) == ("PORT_NOT_LISTENING", before + 1)


def test_archives(sandbox):
    files = sandbox.files.as_user("nobody")
    proxy("busy", "/fs/archive")
    unpacked = files.unpack("/tmp/in", io.BytesIO(tar_of({"a": BYTES, "deep/é": b"b"})))
    assert (unpacked.files, unpacked.bytes) == (2, len(BYTES) + 1)
    assert sandbox.exec("stat -c %U /tmp/in/deep/é").stdout == "nobody\n"
    with files.pack("/tmp/in") as parts, tarfile.open(fileobj=io.BytesIO(b"".join(parts))) as tar:
        assert {e.name: tar.extractfile(e).read() for e in tar if e.isfile()} == {"a": BYTES, "deep/é": b"b"}
    with pytest.raises(rouse.NotFoundError):
        files.pack("/tmp/nothing")
    with pytest.raises(rouse.InvalidError):
        files.unpack("/tmp/in", BYTES)
    with pytest.raises(TypeError):
        files.unpack("/tmp/in", "app.tar")


def test_deploys(sandbox):
    web = {"name": "web", "cmd": "exec httpd -f -p 8000 -h /app", "cwd": "/app", "env": {"WHO": "web"}}
    url = sandbox.set_port(8000, visibility="public").url
    assert sandbox.releases() == []
    first = sandbox.upload_release("/app", tar_of({"index.html": b"one", "old": b"x"}))
    assert first.files == 2
    [release] = sandbox.deploy(upload=first.id, service=web, port=8000, metadata={"commit": "a"})
    assert (release.number, release.metadata, visit(url).text) == (1, {"commit": "a"}, "one")

    second = sandbox.upload_release("/app", io.BytesIO(tar_of({"source": b"two", ".wh.old": b""})))
    assert sandbox.exec("cp source index.html; echo $WHO", service="web", upload=second.id).stdout == "web\n"
    outputs = []
    sandbox.stream("cat index.html", outputs.append, service="web", upload=second.id)
    with sandbox.attach(sandbox.start("cat index.html", service="web", upload=second.id).pid) as process:
        assert b"".join(output.data for output in [*outputs, *process]) == b"twotwo"
    assert visit(url).text == "one"
    before = proxy("drop", "/deploy")
    assert [r.number for r in sandbox.deploy(upload=second.id, service=web, port=8000)] == [2, 1]
    assert proxy("count", "/deploy") == before + 2
    assert (visit(url).text, visit(url + "/old").status_code) == ("two", 404)

    with pytest.raises(rouse.ConflictError) as refused:
        sandbox.deploy(service=web | {"cmd": "exit 1"}, port=8000, wait_seconds=1)
    assert (refused.value.code, visit(url).text) == ("RELEASE_NOT_READY", "two")

    # Neither call may happen twice, so a lost answer is an error.
    for route, call in {
        "/deploy": lambda: sandbox.deploy(service=web, port=8000),
        "/rollback": sandbox.rollback,
    }.items():
        proxy("drop", route)
        with pytest.raises(rouse.DisconnectedError):
            call()
    assert [r.number for r in sandbox.releases()] == [2, 1]
    assert (sandbox.rollback(wait_seconds=60), visit(url).text) == ([release], "one")


def test_upgrade(sandbox):
    sandbox.files.write("/home/a", "kept")
    proxy("drop", "/upgrade")
    info = sandbox.upgrade(memory_mb=192, env={"ADDED": "yes"})
    assert (info.id, info.memory_mb) == (sandbox.id, 192)
    assert sandbox.exec("cat /home/a; echo $ADDED").stdout == "keptyes\n"


def test_tcp_ports_networks_and_schedules(client):
    with client.create(
        persistent=True,
        memory_mb=128,
        network="shop",
        volumes=["/data"],
        delete_after_seconds=86400,
        schedules=[{"name": "report", "cron": "@yearly", "cmd": "true"}],
        ports=[{"port": 8000, "subdomain": "pr-12"}],
    ) as sandbox:
        info, clocks = sandbox.info(), sandbox.lifecycle()
        assert (info.network, info.volumes, clocks.delete_after_seconds) == ("shop", ["/data"], 86400)
        assert [(s.name, s.next_at.month, s.next_at.day) for s in clocks.schedules] == [("report", 1, 1)]
        assert not sandbox.set_lifecycle(schedules=[]).schedules
        assert sandbox.ports()[0].url.startswith("http://pr-12.")
        serve(sandbox, 7000, "echo hello")
        port = sandbox.set_port(
            7000, protocol="tcp", visibility="public", edge_port=-1, allow_from=["127.0.0.1"], answer_wait_seconds=5
        )
        assert (port.allow_from, port.answer_wait_seconds) == (["127.0.0.1/32"], 5)
        with socket.create_connection(("127.0.0.1", port.edge_port), timeout=120) as visitor:
            assert visitor.makefile().read() == "hello\n"


def test_bytes_as_input(sandbox):
    assert sandbox.exec("sha256sum", stdin=BYTES[:4096]).stdout.split()[0] == hashlib.sha256(BYTES[:4096]).hexdigest()


def test_an_attachment_writes_while_it_reads(sandbox):
    data = BYTES * 32  # More than every buffer on the way holds.
    with ThreadPoolExecutor() as threads, sandbox.attach(sandbox.start("cat").pid) as process:
        echo = threads.submit(b"".join, (output.data for output in process))
        process.write(data)
        process.end_input()
        assert (hashlib.sha256(echo.result()).digest(), process.missed) == (hashlib.sha256(data).digest(), 0)
    with pytest.raises(rouse.NotFoundError):
        sandbox.attach(99999)


def test_edits_secrets_domains_and_a_take_over(client):
    with client.create(memory_mb=128, env={"OLD": "x"}, secrets={"A": "one"}, retention_seconds=600) as parent:
        assert parent.lifecycle().retention_seconds == 600
        info = parent.edit(name="shop", secrets={"B": "two"}, remove_env=["OLD"])
        assert (info.name, info.secrets, parent.exec("echo $OLD $A $B").stdout) == ("shop", ["A", "B"], "one two\n")
        parent.set_domain("shop.test", 8000)
        with parent.fork() as winner:
            winner.promote(take_over=True)
            assert client.sandbox("shop").info().id == winner.id
            assert [(d.domain, d.port) for d in winner.domains()] == [("shop.test", 8000)]
            winner.remove_domain("shop.test")
            assert winner.domains() == []


def test_search_and_workspace(client, sandbox):
    assert [found.id for found in client.list(search=sandbox.id[4:20].upper(), order="newest")] == [sandbox.id]
    assert list(client.list(search="nowhere")) == []
    assert (client.workspace().name, client.workspace().sandboxes["running"]) == ("default", 1)


def test_quotas(client, sandbox):
    assert client.set_quotas("other", sandboxes=3).limits.sandboxes == client.quotas("other").limits.sandboxes == 3
    assert client.set_quotas("other").limits.sandboxes is None
    assert (client.quotas().workspace, client.quotas().used.sandboxes) == ("default", 1)


def test_webhooks(client):
    made = client.create_webhook(url="http://localhost/events", types=["upgrade"])
    assert made.secret.startswith("whsec_")
    assert [(hook.id, hook.secret) for hook in client.webhooks()] == [(made.id, None)]
    client.delete_webhook(made.id)
    assert list(client.webhooks()) == []


def test_export_and_import(client, sandbox):
    sandbox.exec("echo kept >/dev/shm/file")
    with client.import_sandbox(b"".join(sandbox.export()), name="imported") as imported:
        assert imported.exec("cat /dev/shm/file").stdout == "kept\n"


def test_templates(client):
    progress, login = [], {"username": "team", "password": os.environ["REGISTRY_PASSWORD"]}
    with pytest.raises(rouse.InvalidError):
        client.pull_template(name="pulled", image=os.environ["IMAGE"])
    pulled = client.pull_template(
        lambda done, total: progress.append(total), name="pulled", image=os.environ["IMAGE"], credentials=login
    )
    assert progress[-1] > 0
    uploaded = client.upload_template("uploaded", io.BytesIO(tar_of({"bin/app": b"x"})), shared=True)
    assert (client.template("pulled"), uploaded.workspace) == (pulled, "")
    for template in (pulled, uploaded):
        assert template.id in [t.id for t in client.templates()]
        client.remove_template(template.name)
        with pytest.raises(rouse.NotFoundError):
            client.template(template.name)


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_folders(sandbox, tmp_path):
    local, back, odd = tmp_path / "local", tmp_path / "back/new", os.fsdecode(b"caf\xe9" + b"e" * 200)
    (local / "empty").mkdir(parents=True)
    (local / odd).write_bytes(BYTES)
    (local / odd).chmod(0o750)
    (local / "link").symlink_to(odd)
    os.mkfifo(local / "fifo")
    proxy("busy", "/fs/archive")
    assert sandbox.files.upload_folder(local, "/app").files == 2
    sandbox.exec("cd /app; echo -n both >a.log; ln a.log twin; ln caf* too; mkfifo fifo")
    for _ in range(2):  # The second replaces the first.
        sandbox.files.download_folder("/app", back, exclude="*.log")
        assert sorted(os.listdir(back)) == [odd, "empty", "link", "too", "twin"]
    assert ((back / odd).read_bytes(), (back / odd).stat().st_mode & 0o777) == (BYTES, 0o750)
    assert (os.readlink(back / "link"), (back / "twin").read_text()) == (odd, "both")
    assert (back / "too").samefile(back / odd)
    with pytest.raises(NotADirectoryError):
        sandbox.files.upload_folder(local / odd, "/app")
    with pytest.raises(rouse.NotFoundError):
        sandbox.files.download_folder("/nothing", tmp_path / "nothing")
    assert not (tmp_path / "nothing").exists()


def test_excludes(sandbox, tmp_path):
    cases, local = json.loads(Path(os.environ["EXCLUDES"]).read_text()), tmp_path / "local"
    for name in cases["files"]:
        (local / name).parent.mkdir(parents=True, exist_ok=True)
        (local / name).touch()
    sandbox.files.upload_folder(local, "/all")
    for i, (pattern, left_out) in enumerate(cases["left_out"].items()):
        kept = [name for name in cases["files"] if name not in left_out]
        assert sandbox.files.upload_folder(local, "/some", exclude=[pattern]).files == len(kept), pattern
        sandbox.files.download_folder("/all", tmp_path / str(i), exclude=[pattern])
        assert files_in(tmp_path / str(i)) == kept, pattern
    for pattern in cases["refused"]:
        with pytest.raises(ValueError, match="cannot exclude"):
            sandbox.files.upload_folder(local, "/some", exclude=[pattern])


@pytest.mark.parametrize("escape", os.environ["ESCAPES"].split())
def test_a_download_stays_in_its_folder(escape, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "kept").write_text("kept")
    with rouse.Client(os.environ["ESCAPES_URL"]) as client, pytest.raises(rouse.RouseError, match="inside|is a link"):
        client.sandbox(escape).files.download_folder(str(outside), tmp_path / "in")
    assert (os.listdir(outside), (outside / "kept").read_text()) == (["kept"], "kept")
