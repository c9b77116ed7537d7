// e2e/sdks_test.go runs these against a real Rouse, behind a proxy that injects faults.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { mock, test } from "node:test";
import { fileURLToPath } from "node:url";
import * as rouse from "rouse";

assert.match(process.env.ROUSE_URL, /^http:\/\/127\.0\.0\.1:/);
const client = new rouse.Client();
const bytes = Buffer.from(Uint8Array.from({ length: 1 << 20 }, (_, i) => i));

// Resolves to how many requests for a path with that suffix the proxy has seen.
const proxy = async (action, suffix = "") => (await fetch(`${process.env.FAULTS_URL}/${action}`, { method: "POST", body: suffix })).json();

function visit(link) {
  const { host, port, pathname, search } = new URL(link);
  return new Promise((resolve) => get({ host: "127.0.0.1", port, path: pathname + search, headers: { host } }, resolve));
}

const statusOf = async (link) => (await visit(link)).resume().statusCode;

async function all(items, pick = (item) => item) {
  const found = [];
  for await (const item of items) found.push(pick(item));
  return found;
}

async function first(items) {
  for await (const item of items) return item;
}

function tarOf(files) {
  const folder = mkdtempSync(join(tmpdir(), "rouse-"));
  try {
    for (const [name, data] of Object.entries(files)) writeFileSync(join(folder, name), data);
    return execFileSync("tar", ["-c", "-C", folder, ...Object.keys(files)], { maxBuffer: Infinity });
  } finally {
    rmSync(folder, { recursive: true });
  }
}

function tempFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), "rouse-"));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

const shell = (cwd, line) => execFileSync("sh", ["-c", line], { cwd, encoding: "latin1" });

// Runs program for each connection to port.
const serve = (sandbox, port, program) => sandbox.setService(`port-${port}`, { cmd: `exec nc -ll -p ${port} -e ${program}` });

function withSandbox(name, body) {
  test(name, async (t) => {
    const sandbox = await client.create({ persistent: true, memory_mb: 128, metadata: { test: name } });
    await body(sandbox, t);
    await sandbox[Symbol.asyncDispose]();
    assert.equal((await sandbox.info()).state, "deleted");
  });
}

withSandbox("lifecycle", async (sandbox) => {
  assert.deepEqual(await all(client.list({ metadata: { test: "lifecycle" } }), (s) => s.id), [sandbox.id]);
  const states = [];
  for (const step of ["pause", "resume", "hibernate", "resume", "restart", "stop"]) states.push((await sandbox[step]()).state);
  assert.deepEqual(states, ["paused", "running", "hibernated", "running", "running", "stopped"]);
  await sandbox.setLifecycle({ persistent: false });
  assert.equal((await sandbox.lifecycle()).persistent, false);
  await assert.rejects(sandbox.exec("true"), { name: "ConflictError", status: 409, code: "SANDBOX_NOT_RUNNING" });
  assert.ok((await sandbox.usage()).running_seconds > 0);
});

test("errors are typed", async () => {
  await assert.rejects(client.create({ disk_gb: 15 }), { name: "InvalidError", message: /disk_gb/ });
  await assert.rejects(new rouse.Client({ apiKey: "wrong" }).list().next(), rouse.UnauthorizedError);
  for (const ref of ["nobody", "", "..", "../keys"]) await assert.rejects(client.sandbox(ref).info(), rouse.NotFoundError);
  await assert.rejects(new rouse.Client({ url: "http://127.0.0.1:2" }).create(), rouse.DisconnectedError);
  assert.throws(() => new rouse.Client({ url: "127.0.0.1:8080" }), /must look like/);
  assert.ok(await first(new rouse.Client({ url: `${process.env.ROUSE_URL}/\r\n`, apiKey: `\ufeff${process.env.ROUSE_API_KEY}\r\n` }).events()));
});

withSandbox("commands", async (sandbox) => {
  const result = await sandbox.exec("cat; echo $A >&2; exit 3", { stdin: "é", env: { A: "b" } });
  assert.deepEqual([result.stdout, result.stderr, result.exit_code], ["é", "b\n", 3]);
  assert.equal((await sandbox.exec(["echo", "$A; b"])).stdout, "$A; b\n");
  await sandbox.files.write("/a", bytes);
  const parts = [];
  assert.equal((await sandbox.stream("cat /a; exit 2", ({ data }) => parts.push(data))).exit_code, 2);
  assert.ok(Buffer.concat(parts).equals(bytes));
  const some = bytes.subarray(1, 4096);
  assert.equal((await sandbox.exec("sha256sum", { stdin: some })).stdout, createHash("sha256").update(some).digest("hex") + "  -\n");
});

withSandbox("an abort kills the command", async (sandbox) => {
  const until = async (condition) => assert.equal((await sandbox.exec(`until ${condition}; do sleep 0.05; done`, { timeout_seconds: 60 })).exit_code, 0);
  for (const run of [(line, options) => sandbox.exec(line, options), (line, options) => sandbox.stream(line, () => {}, options)]) {
    const abort = new AbortController();
    const aborted = assert.rejects(run("echo; sleep 600; echo", { signal: abort.signal }), { name: "AbortError" });
    await until("ps | grep -q 'slee[p] 600$'");
    abort.abort();
    await aborted;
    await until("! ps | grep -q 'slee[p] 600'");
  }
});

withSandbox("terminal", async (sandbox) => {
  const { pid } = await sandbox.start("read -r _; stty size; read -r _; exit 7", { pty: { cols: 80, rows: 24 } });
  const terminal = await sandbox.attach(pid);
  terminal.resize(100, 30);
  terminal.write("\n");
  let seen = "";
  for await (const { data } of terminal) if ((seen += Buffer.from(data)).includes("30 100")) break;
  terminal.close();
  const again = await sandbox.attach(pid, terminal.offset);
  again.write("\n");
  assert.doesNotMatch(Buffer.concat(await all(again, ({ data }) => data)).toString(), /30 100/);
  assert.equal((await again.wait()).exit_code, 7);

  const cat = await sandbox.start("cat; exec sleep 60");
  assert.ok((await all(sandbox.processes(), (p) => p.pid)).includes(cat.pid));
  const attached = await sandbox.attach(cat.pid);
  attached.endInput();
  await sandbox.kill(cat.pid, "TERM");
  assert.equal((await attached.wait()).exit_code, 143);
});

withSandbox("users and a saved template", async (sandbox) => {
  const files = sandbox.files.asUser("nobody");
  await files.write("/tmp/a", "x");
  await files.move("/tmp/a", "/tmp/new/b");
  assert.equal((await sandbox.exec("echo $(id -un) $(stat -c %U /tmp/new /tmp/new/b)", { user: "nobody" })).stdout, "nobody nobody nobody\n");
  await assert.rejects(all(files.list("/root")), /permission denied/);
  assert.deepEqual((await sandbox.saveTemplate({ name: "node", overrides: { entrypoint: ["a", "b"] } })).entrypoint, ["a", "b"]);
});

withSandbox("files and watch", async ({ files }) => {
  await files.makeDir("/w");
  const changes = await files.watch("/w");
  await files.write("/w/a b&é", new Blob([bytes]).stream(), { mode: 0o600 });
  assert.deepEqual(await first(changes), { type: "create", path: "/w/a b&é", is_dir: false });
  assert.equal((await files.move("/w/a b&é", "/w/b")).mode, "0600");
  assert.ok(bytes.equals(await files.read("/w/b")));
  const silent = await files.watch("/w");
  const waiting = all(silent);
  silent.close();
  assert.deepEqual(await waiting, []);
  await files.remove("/w", { recursive: true });
  await assert.rejects(files.stat("/w"), rouse.NotFoundError);
});

withSandbox("snapshots and forks", async (sandbox) => {
  await sandbox.files.write("/a", "\ufeffkept");
  const snapshot = await sandbox.snapshot({ name: "s" });
  assert.deepEqual(await all(client.snapshots({ sandbox_id: sandbox.id }), (s) => s.id), [snapshot.id]);
  const copy = await client.create({ from_snapshot: snapshot.id });
  assert.equal(await copy.files.readText("/a"), "\ufeffkept");
  const [winner, loser] = await sandbox.forkTree({ count: 2 });
  assert.deepEqual((await winner.promote({ cleanup_siblings: true })).deleted, [loser.id]);
  await Promise.all([winner.delete(), copy.delete(), client.deleteSnapshot(snapshot.id)]);
});

withSandbox("previews and logs", async (sandbox) => {
  await sandbox.files.write("/home/index.html", "hi");
  const lines = await sandbox.followLogs();
  await sandbox.setService("web", { cmd: "echo started; exec httpd -f -p 8000 -h /home" });
  assert.deepEqual([(await first(lines)).line, (await first(sandbox.logs({ service: "web" }))).line], ["started", "started"]);
  const [{ url }, link] = [await sandbox.setPort(8000), await sandbox.share(8000)];
  assert.deepEqual([await statusOf(url), await statusOf(link.url)], [401, 200]);
  await sandbox.unshare(link.id);
  assert.equal((await sandbox.ports())[0].url, url);
  await sandbox.removePort(8000);
  await sandbox.removeService("web");
  assert.deepEqual(await sandbox.services(), []);
});

withSandbox("events go on after a lost connection", async (sandbox) => {
  const events = await sandbox.followEvents();
  await proxy("cut");
  await sandbox.pause();
  const seen = [];
  for await (const event of events) {
    seen.push(event.to);
    await proxy("cut");
    await (event.to === "paused" ? sandbox.resume() : sandbox.delete());
  }
  assert.deepEqual(seen, ["paused", "running"]);
});

withSandbox("pages are fetched when needed", async (sandbox) => {
  await sandbox.exec("mkdir /many; cd /many; touch a b c d e");
  const [before, entries] = [await proxy("count", "/fs/dir"), sandbox.files.list("/many")];
  assert.equal((await entries.next()).value.name, "a");
  assert.equal(await proxy("count", "/fs/dir"), before + 1);
  assert.deepEqual(await all(entries, (entry) => entry.name), [..."bcde"]);
  assert.equal(await proxy("count", "/fs/dir"), before + 3);
});

test("a lost answer creates one sandbox", async () => {
  const before = await proxy("drop", "/v1/sandboxes");
  const sandbox = await client.create({ metadata: { once: "1" }, memory_mb: 128 });
  assert.equal(await proxy("count", "/v1/sandboxes"), before + 2);
  assert.deepEqual(await all(client.list({ metadata: { once: "1" } }), (s) => s.id), [sandbox.id]);
  await sandbox.delete();
});

withSandbox("a command is repeated only if it did not run", async (sandbox) => {
  for (const [fault, error] of Object.entries({ drop: rouse.DisconnectedError, gateway: rouse.UnavailableError })) {
    await proxy(fault, "/exec");
    await assert.rejects(sandbox.exec("echo -n x >>/runs"), error);
  }
  await proxy("busy", "/exec");
  const began = performance.now();
  assert.equal((await sandbox.exec("echo -n y >>/runs; cat /runs")).stdout, "xxy");
  assert.ok(performance.now() - began >= 990, "Retry-After");
  await proxy("busy", "/fs");
  assert.equal((await sandbox.files.write("/a", bytes)).bytes, bytes.length);
  await proxy("busy", "/exec");
  await assert.rejects(new rouse.Client({ retryForMs: 0 }).sandbox(sandbox.id).exec("true"), { name: "UnavailableError", retryAfter: 1 });
});

withSandbox("a token is renewed after a resume", async (sandbox) => {
  const [scoped, fixed] = [sandbox.scoped(), new rouse.Client({ apiKey: (await sandbox.token()).token }).sandbox(sandbox.id)];
  await Promise.all([scoped.exec("true"), fixed.exec("true")]);
  await sandbox.hibernate();
  await sandbox.resume();
  assert.equal((await scoped.exec("echo -n x >>/runs; cat /runs")).stdout, "x");
  await assert.rejects(fixed.exec("true"), rouse.UnauthorizedError);
});

withSandbox("names are bytes", async (sandbox) => {
  const name = "/tmp/caf\udce9 \u{1f080}";
  assert.equal((await sandbox.files.write(name, "text")).path, name);
  assert.equal((await sandbox.exec("cd /tmp; echo * | od -An -tx1")).stdout.trim(), "63 61 66 e9 20 f0 9f 82 80 0a");
  const entry = await first(sandbox.files.list("/tmp"));
  assert.equal((await sandbox.files.move("/tmp/" + entry.name, name + "2")).name, entry.name + "2");
  assert.equal(await sandbox.files.readText(name + "2"), "text");
});

withSandbox("warnings are shown, and stop takes options", async (sandbox) => {
  const warn = mock.method(console, "warn", () => {});
  await sandbox.removePort(81);
  warn.mock.restore();
  assert.match(warn.mock.calls[0].arguments[1], /port 81 was not declared/);
  await sandbox.stop({ discard_memory: true });
  assert.equal((await all(sandbox.events())).at(-1).detail, "its memory was discarded");
});

withSandbox("a connection ends one way at a time", async (sandbox) => {
  await serve(sandbox, 7000, "sha256sum");
  const before = await proxy("busy", "/connect");
  const connection = await sandbox.connect(7000);
  assert.equal(await proxy("count", "/connect"), before + 2);
  await Promise.all([connection.send(bytes), connection.send("é"), connection.endInput(), connection.endInput()]);
  await assert.rejects(connection.send("more"), /after endInput/);
  assert.equal(await text(connection), createHash("sha256").update(bytes).update("é").digest("hex") + "  -\n");
  assert.equal(await connection.receive(), undefined);
  connection.close();
  await serve(sandbox, 7001, "echo hello");
  const greeting = await sandbox.connect(7001);
  assert.equal(await text(greeting), "hello\n");
  greeting[Symbol.dispose]();
});

withSandbox("a connection sends while it receives", async (sandbox) => {
  await serve(sandbox, 7000, "cat");
  const data = Buffer.concat(Array(64).fill(bytes)); // More than every buffer on the way holds.
  const connection = await sandbox.connect(7000);
  const [echo] = await Promise.all([buffer(connection), connection.send(data), connection.endInput()]);
  assert.ok(echo.equals(data));
  connection.close();
});

withSandbox("a connection outlives a sleep, and a cut is an error", async (sandbox) => {
  await serve(sandbox, 7000, "cat");
  const connection = await sandbox.connect(7000);
  await connection.send("a");
  assert.deepEqual(await first(connection), Uint8Array.of(97));
  assert.equal((await sandbox.hibernate()).state, "hibernated");
  await connection.send("b");
  assert.deepEqual(await connection.receive(), Uint8Array.of(98));
  await proxy("cut");
  for (const call of [() => all(connection), () => connection.receive(), () => connection.send("c"), () => connection.endInput()]) {
    await assert.rejects(call, rouse.DisconnectedError);
  }
});

withSandbox("closing a connection ends a loop and loses nothing", async (sandbox) => {
  await serve(sandbox, 7000, "sh -c 'wc -c >/tmp/part; mv /tmp/part /tmp/count'");
  const connection = await sandbox.connect(7000);
  const waiting = all(connection);
  await connection.send(bytes);
  connection.close();
  assert.deepEqual(await waiting, []);
  assert.equal((await sandbox.exec("until cat /tmp/count; do sleep 0.05; done", { timeout_seconds: 60 })).stdout, `${bytes.length}\n`);
});

withSandbox("a refused connection says why", async (sandbox) => {
  await assert.rejects(client.sandbox("nobody").connect(7000), rouse.NotFoundError);
  await assert.rejects(new rouse.Client({ url: "http://127.0.0.1:2" }).sandbox("a").connect(7000), rouse.DisconnectedError);
  const before = await proxy("count", "/connect");
  await assert.rejects(sandbox.connect(7000), { name: "UnavailableError", code: "PORT_NOT_LISTENING" });
  assert.equal(await proxy("count", "/connect"), before + 1);
});

withSandbox("archives", async (sandbox) => {
  const files = sandbox.files.asUser("nobody");
  await proxy("busy", "/fs/archive");
  assert.deepEqual(await files.unpack("/tmp/in", tarOf({ a: bytes, b: "b" })), { files: 2, bytes: bytes.length + 1 });
  assert.equal((await sandbox.exec("stat -c %U /tmp/in/b")).stdout, "nobody\n");
  assert.equal(execFileSync("tar", ["-xO", "b"], { input: await buffer(await files.pack("/tmp/in")) }).toString(), "b");
  await files.unpack("/tmp/copy", await files.pack("/tmp/in"));
  assert.ok(bytes.equals(await files.read("/tmp/copy/a")));
  await assert.rejects(files.pack("/tmp/nothing"), rouse.NotFoundError);
  await assert.rejects(files.unpack("/tmp/in", bytes), rouse.InvalidError);
});

withSandbox("a stream that is read after a garbage collection is whole", async (sandbox) => {
  await sandbox.files.write("/tmp/in/a", "all of it");
  const streams = [await sandbox.files.download("/tmp/in/a"), await sandbox.files.pack("/tmp/in"), await sandbox.export()];
  for (let round = 0; round < 3; round++) {
    globalThis.gc();
    await sandbox.info(); // Finalizers run meanwhile.
  }
  const [file, archive, exported] = await Promise.all(streams.map(buffer));
  assert.equal(file.toString(), "all of it");
  assert.equal(execFileSync("tar", ["-xO", "a"], { input: archive }).toString(), "all of it");
  assert.ok(exported.length > 0);
});

withSandbox("deploys", async (sandbox) => {
  const service = { name: "web", cmd: "exec httpd -f -p 8000 -h /app", cwd: "/app", env: { whoAmI: "web", snake_case: "too" } };
  const { url } = await sandbox.setPort(8000, { visibility: "public" });
  const page = async () => text(await visit(url));
  const numbers = (releases) => releases.map((release) => release.number);
  assert.deepEqual(await sandbox.releases(), []);
  const one = await sandbox.uploadRelease("/app", tarOf({ "index.html": "one", old: "x" }));
  assert.equal(one.files, 2);
  const metadata = { gitCommit: "a", pull_request: "12" };
  const [release] = await sandbox.deploy({ upload: one.id, service, port: 8000, metadata });
  assert.deepEqual([release.number, release.metadata, await page()], [1, metadata, "one"]);

  const { id: upload } = await sandbox.uploadRelease("/app", new Blob([tarOf({ source: "two", ".wh.old": "" })]).stream());
  const options = { service: "web", upload };
  assert.equal((await sandbox.exec("cp source index.html; echo $whoAmI $snake_case", options)).stdout, "web too\n");
  const parts = [];
  await sandbox.stream("cat index.html", ({ data }) => parts.push(data), options);
  parts.push(...(await all(await sandbox.attach((await sandbox.start("cat index.html", options)).pid), ({ data }) => data)));
  assert.deepEqual([Buffer.concat(parts).toString(), await page()], ["twotwo", "one"]);
  const before = await proxy("drop", "/deploy");
  assert.deepEqual(numbers(await sandbox.deploy({ upload, service, port: 8000 })), [2, 1]);
  assert.equal(await proxy("count", "/deploy"), before + 2);
  assert.deepEqual([await page(), await statusOf(url + "/old")], ["two", 404]);

  await assert.rejects(sandbox.deploy({ service: { ...service, cmd: "exit 1" }, port: 8000, wait_seconds: 1 }), { name: "ConflictError", code: "RELEASE_NOT_READY" });
  assert.equal(await page(), "two");

  // Neither call may happen twice, so a lost answer is an error.
  await proxy("drop", "/deploy");
  await assert.rejects(sandbox.deploy({ service, port: 8000 }), rouse.DisconnectedError);
  await proxy("drop", "/rollback");
  await assert.rejects(sandbox.rollback(), rouse.DisconnectedError);
  assert.deepEqual(numbers(await sandbox.releases()), [2, 1]);
  assert.deepEqual([await sandbox.rollback({ wait_seconds: 60 }), await page()], [[release], "one"]);
});

withSandbox("upgrade", async (sandbox) => {
  await sandbox.files.write("/home/a", "kept");
  await proxy("drop", "/upgrade");
  const { id, memory_mb } = await sandbox.upgrade({ memory_mb: 192, env: { addedLater: "yes" } });
  assert.deepEqual([id, memory_mb], [sandbox.id, 192]);
  assert.equal((await sandbox.exec("cat /home/a; echo $addedLater")).stdout, "keptyes\n");
});

test("TCP ports, networks and schedules", async (t) => {
  const sandbox = await client.create({
    persistent: true,
    memory_mb: 128,
    network: "shop",
    volumes: ["/data"],
    delete_after_seconds: 86400,
    schedules: [{ name: "report", cron: "@yearly", cmd: "true" }],
    ports: [{ port: 8000, subdomain: "pr-12" }],
  });
  t.after(() => sandbox.delete());
  const [info, clocks] = [await sandbox.info(), await sandbox.lifecycle()];
  assert.deepEqual([info.network, info.volumes, clocks.delete_after_seconds], ["shop", ["/data"], 86400]);
  assert.match(clocks.schedules[0].next_at, /-01-01T00:00:00/);
  assert.equal((await sandbox.setLifecycle({ schedules: [] })).schedules?.length ?? 0, 0);
  assert.match((await sandbox.ports())[0].url, /^http:\/\/pr-12\./);
  await serve(sandbox, 7000, "echo hello");
  const port = await sandbox.setPort(7000, { protocol: "tcp", visibility: "public", edge_port: -1, allow_from: ["127.0.0.1"], answer_wait_seconds: 5 });
  assert.deepEqual([port.allow_from, port.answer_wait_seconds], [["127.0.0.1/32"], 5]);
  assert.equal(await text(connect(port.edge_port, "127.0.0.1")), "hello\n");
});

test("edits, secrets, domains and a take-over", async (t) => {
  const parent = await client.create({ memory_mb: 128, env: { OLD: "x" }, secrets: { A: "one" }, retention_seconds: 600 });
  t.after(() => parent.delete());
  assert.equal((await parent.lifecycle()).retention_seconds, 600);
  const { name, secrets } = await parent.edit({ name: "shop", secrets: { B: "two" }, remove_env: ["OLD"] });
  assert.deepEqual([name, secrets, (await parent.exec("echo $OLD $A $B")).stdout], ["shop", ["A", "B"], "one two\n"]);
  await parent.setDomain("shop.test", 8000);
  const winner = await parent.fork();
  t.after(() => winner.delete());
  await winner.promote({ take_over: true });
  assert.equal((await client.sandbox("shop").info()).id, winner.id);
  assert.deepEqual(await winner.domains(), [{ domain: "shop.test", port: 8000 }]);
  await winner.removeDomain("shop.test");
  assert.deepEqual(await winner.domains(), []);
});

test("search and the workspace", async () => {
  for await (const found of client.list({ search: "nowhere", order: "newest" })) assert.fail(found.id);
  await assert.rejects(client.list({ order: "any" }).next(), /oldest or newest/);
  assert.equal((await client.workspace()).operator, true);
});

test("quotas", async () => {
  await client.setQuotas("other", { sandboxes: 3 });
  assert.equal((await client.quotas("other")).limits.sandboxes, 3);
  assert.equal((await client.quotas()).workspace, "default");
});

test("webhooks", async () => {
  const made = await client.createWebhook({ url: "http://localhost/events", types: ["upgrade"] });
  assert.match(made.secret, /^whsec_/);
  assert.deepEqual(await all(client.webhooks(), (hook) => hook.id), [made.id]);
  await client.deleteWebhook(made.id);
  assert.deepEqual(await all(client.webhooks(), (hook) => hook.id), []);
});

test("export and import", async () => {
  const source = await client.create({ memory_mb: 128 });
  await source.exec("echo kept >/dev/shm/file");
  const imported = await client.importSandbox(await source.export(), { name: "imported" });
  assert.equal((await imported.exec("cat /dev/shm/file")).stdout, "kept\n");
  await Promise.all([source.delete(), imported.delete()]);
});

test("templates", async () => {
  const request = { name: "pulled", image: process.env.IMAGE };
  await assert.rejects(client.pullTemplate(request), rouse.InvalidError);
  const totals = [];
  const pulled = await client.pullTemplate({ ...request, credentials: { username: "team", password: process.env.REGISTRY_PASSWORD } }, (_, total) => totals.push(total));
  assert.ok(totals.at(-1) > 0);
  const uploaded = await client.uploadTemplate("uploaded", tarOf({ app: "x" }), { shared: true });
  assert.deepEqual([await client.template("pulled"), uploaded.workspace], [pulled, ""]);
  for (const { id, name } of [pulled, uploaded]) {
    assert.ok((await all(client.templates(), (template) => template.id)).includes(id));
    await client.removeTemplate(name);
    await assert.rejects(client.template(name), rouse.NotFoundError);
  }
});

withSandbox("folders", async (sandbox, t) => {
  const [local, back] = [tempFolder(t), join(tempFolder(t), "new")];
  writeFileSync(join(local, "big"), bytes.subarray(1), { mode: 0o750 });
  // One name is not UTF-8, one is too long for a tar header, and one fits only if it is split.
  shell(local, `odd=$(printf 'caf\\351%0200d' 0); deep=$(printf 'd%080d' 0); mkdir -p empty $deep/$deep; echo a >$odd; echo b >$deep/$deep/b; ln -s $odd link; mkfifo fifo`);
  assert.equal((await sandbox.files.uploadFolder(local, "/app")).files, 4);
  await sandbox.exec("cd /app; echo -n both >a.log; ln a.log twin; ln big too; mkfifo fifo");
  for (let copies = 0; copies < 2; copies++) await sandbox.files.downloadFolder("/app", back, { exclude: "*.log" });
  assert.equal(readFileSync(join(back, "twin"), "utf8"), "both");
  assert.equal(statSync(join(back, "too")).ino, statSync(join(back, "big")).ino);
  const describe = "rm -f fifo twin too; find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; find . -type f -exec cksum {} + | sort";
  assert.equal(shell(back, describe), shell(local, describe));
  await assert.rejects(sandbox.files.uploadFolder(join(local, "big"), "/app"), /is not a folder/);
  await assert.rejects(sandbox.files.asUser("nobody").uploadFolder(local, "/root/app"), /permission denied/);
  await assert.rejects(sandbox.files.downloadFolder("/nothing", back), rouse.NotFoundError);
});

withSandbox("excludes", async ({ files }, t) => {
  const [cases, local] = [JSON.parse(readFileSync(process.env.EXCLUDES)), tempFolder(t)];
  for (const name of cases.files) {
    mkdirSync(dirname(join(local, name)), { recursive: true });
    writeFileSync(join(local, name), "");
  }
  await files.uploadFolder(local, "/all");
  for (const [pattern, leftOut] of Object.entries(cases.left_out)) {
    const [kept, back] = [cases.files.filter((name) => !leftOut.includes(name)), tempFolder(t)];
    assert.equal((await files.uploadFolder(local, "/some", { exclude: [pattern] })).files, kept.length, pattern);
    await files.downloadFolder("/all", back, { exclude: [pattern] });
    assert.deepEqual(readdirSync(back, { recursive: true }).filter((name) => statSync(join(back, name)).isFile()).sort(), kept, pattern);
  }
  for (const pattern of cases.refused) await assert.rejects(files.uploadFolder(local, "/some", { exclude: [pattern] }), /cannot exclude/);
});

test("a download stays in its folder", async (t) => {
  const [guests, top] = [new rouse.Client({ url: process.env.ESCAPES_URL }), tempFolder(t)];
  shell(top, "mkdir outside; echo kept >outside/kept");
  for (const escape of process.env.ESCAPES.split(" ")) {
    await assert.rejects(guests.sandbox(escape).files.downloadFolder(join(top, "outside"), join(top, escape)), /inside|is a link/, escape);
    assert.equal(shell(top, "ls -A outside; cat outside/kept"), "kept\nkept\n", escape);
  }
});

test("what a browser loads imports nothing of Node's", () => {
  const loaded = new Set([fileURLToPath(import.meta.resolve("rouse"))]);
  for (const file of loaded) {
    for (const [, name] of readFileSync(file, "utf8").matchAll(/^(?:import|export) (?:.* from )?"(.*)";$/gm)) {
      assert.match(name, /^\.\//, file);
      loaded.add(join(dirname(file), name));
    }
  }
  assert.ok([...loaded].some((file) => file.endsWith("/excludes.js")));
});
