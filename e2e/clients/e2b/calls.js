// Makes each kind of call with E2B's JavaScript SDKs, which get only environment variables.
import assert from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";

import { Sandbox as Interpreter } from "@e2b/code-interpreter";
import * as e2b from "e2b";

const { Sandbox } = e2b;
const equal = assert.deepEqual;
const metadata = { "run & id": `${crypto.randomUUID()} 100%` };
const sh = async (box, line, options) => (await box.commands.run(line, options)).stdout;

async function until(holds) {
  for (const deadline = Date.now() + 60_000; !(await holds()); await pause(50)) {
    assert(Date.now() < deadline, "gave up waiting");
  }
}

async function get(url, headers) {
  const answer = await fetch(url, { headers });
  const text = await answer.text();
  return answer.ok ? text : answer.status;
}

async function commands(box) {
  equal(await sh(box, "echo $USER $PWD $A $B; sudo id -u; cat", { envs: { B: "é" } }), "user /home/user a é\n0\n");
  await assert.rejects(sh(box, "echo bad >&2; exit 3"), { name: "CommandExitError", exitCode: 3, stderr: "bad\n" });
  await assert.rejects(sh(box, "sleep 600", { timeoutMs: 500 }), e2b.TimeoutError);

  const cat = await box.commands.run("cat", { background: true, stdin: true });
  equal((await box.commands.list()).find(({ pid }) => pid === cat.pid).args, ["-l", "-c", "cat"]);
  await cat.disconnect();
  const again = await box.commands.connect(cat.pid);
  await box.commands.sendStdin(cat.pid, "typed");
  await box.commands.closeStdin(cat.pid);
  equal((await again.wait()).stdout, "typed");

  const { pid } = await box.commands.run("sleep 600", { background: true });
  equal([await box.commands.kill(pid), await box.commands.kill(pid)], [true, false]);
}

async function terminal(box) {
  const shown = [];
  const shell = await box.pty.create({ cols: 80, rows: 24, onData: (data) => shown.push(data) });
  await box.pty.resize(shell.pid, { cols: 100, rows: 30 });
  await box.pty.sendInput(shell.pid, Buffer.from("stty size; exit\n"));
  await shell.wait();
  assert.match(Buffer.concat(shown).toString(), /30 100/);
}

async function files(box) {
  await box.files.write([{ path: "a/é.txt", data: "text" }, { path: "a/b/empty", data: "" }]);
  equal([await box.files.read("a/é.txt"), await box.files.read("a/b/empty")], ["text", ""]);
  const { path, size, owner, mode } = await box.files.rename("a/é.txt", "a/new");
  equal([path, size, owner, mode], ["/home/user/a/new", 4, "user", 0o644]);
  equal((await box.files.list("a", { depth: 2 })).map(({ name, type }) => `${type} ${name}`), ["dir b", "file empty", "file new"]);
  equal([await box.files.makeDir("w"), await box.files.makeDir("w")], [true, false]);
  equal(await get(await box.downloadUrl("a/new")), "text");
  await box.files.remove("a");
  equal(await box.files.exists("a"), false);
  await assert.rejects(box.files.read("a/new"), e2b.FileNotFoundError);

  const events = [];
  const watch = await box.files.watchDir("w", (event) => events.push(event), { includeEntry: true });
  await box.files.write("w/f", "x");
  await until(() => events.some(({ type, name, entry }) => type === "write" && name === "f" && entry.size === 1));
  await watch.stop();
}

async function sleepAndCopies(box) {
  await box.files.write("site/index.html", "hello");
  await (await box.commands.run("python3 -m http.server -d site 8000", { background: true, timeoutMs: 0 })).disconnect();
  const page = (of, headers) => get(`https://${of.getHost(8000)}/`, headers);
  equal(await page(box), "hello");
  equal((await box.getMetrics())[0].memTotal, 512 << 20);

  equal([await box.pause(), await box.pause(), await box.isRunning()], [true, false, false]);
  const paused = await Sandbox.list({ query: { metadata, state: ["paused"] } }).nextItems();
  equal(paused.map((found) => [found.sandboxId, found.metadata]), [[box.sandboxId, metadata]]);
  equal(await page(await Sandbox.connect(box.sandboxId)), "hello");

  const { snapshotId } = await box.createSnapshot();
  const copy = await Sandbox.create(snapshotId, { network: { allowPublicTraffic: false } });
  equal([await page(copy), await page(copy, { "E2B-Traffic-Access-Token": copy.trafficAccessToken })], [401, "hello"]);
  equal([await Sandbox.deleteSnapshot(snapshotId), await Sandbox.kill(copy.sandboxId), await Sandbox.kill(copy.sandboxId)], [true, true, false]);

  await box.setTimeout(1000);
  await until(async () => !(await box.isRunning()));
  await assert.rejects(box.getInfo(), e2b.SandboxNotFoundError);
  await assert.rejects(Sandbox.create({ apiKey: "wrong" }), e2b.AuthenticationError);
}

async function code() {
  const box = await Interpreter.create();
  const run = await box.runCode("let x = 20; console.log('out'); x + 1", { language: "javascript" });
  equal([run.logs.stdout, run.text], [["out\n"], "21"]);
  const context = await box.createCodeContext({ language: "javascript" });
  equal((await box.runCode("x", { context })).error.name, "ReferenceError");
  await box.restartCodeContext(context);
  await box.removeCodeContext(context);
  assert(!(await box.listCodeContexts()).some(({ id }) => id === context.id));
  await assert.rejects(box.runCode("1", { language: "cobol" }), e2b.SandboxError);
  await box.kill();
}

const box = await Sandbox.create({ metadata, envs: { A: "a" } });
for (const check of [commands, terminal, files, sleepAndCopies, code]) {
  await check(box);
}
console.log("all calls worked");
