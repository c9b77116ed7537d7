// Drives Rouse with PandaStack's published SDK, unchanged. The Go test beside this folder starts it.
import assert from "node:assert/strict";
import { Client, NotFoundError, Sandbox } from "@pandastack/sdk";

assert.match(process.env.PANDASTACK_API, /^http:\/\/127\.0\.0\.1:/, "the SDK must point at the test's server");

const status = async (sandbox) => (await Sandbox.get(sandbox.id)).status;
const output = async (sandbox, line) => (await sandbox.exec(line, { check: true })).stdout.trim();

const box = await Sandbox.create({ template: "base", ttlSeconds: 600, metadata: { task: "sdk" } });
assert.equal(await status(box), "running");
assert.deepEqual((await Sandbox.list()).map((s) => [s.id, s.info.metadata]), [[box.id, { task: "sdk" }]]);

const failed = await box.exec("echo out; echo err >&2; exit 3", { timeoutSeconds: 60 });
assert.deepEqual([failed.stdout, failed.stderr, failed.exitCode], ["out\n", "err\n", 3]);
const streamed = { out: "", err: "" };
const code = await box.execStream("echo é; echo err >&2; exit 4", {
  onStdout: (chunk) => (streamed.out += chunk),
  onStderr: (chunk) => (streamed.err += chunk),
});
assert.deepEqual([streamed, code], [{ out: "é\n", err: "err\n" }, 4]);

const files = box.filesystem;
assert.deepEqual(await files.write("/work/sub/a b.txt", "héllo"), { path: "/work/sub/a b.txt", bytes: 6 });
assert.equal(await files.read("/work/sub/a b.txt"), "héllo");
await files.download("/work/sub/a b.txt", `${process.env.HOME}/copy`);
await files.upload(`${process.env.HOME}/copy`, "/work/copy");
assert.deepEqual((await files.list("/work")).map((e) => [e.path, e.is_dir]), [["/work/copy", false], ["/work/sub", true]]);
assert.equal((await files.stat("/work/copy")).size, 6);
assert.deepEqual([await files.exists("/work/copy"), await files.exists("/none")], [true, false]);
const walked = [];
for await (const { dir } of files.walk("/work")) walked.push(dir);
assert.deepEqual(walked, ["/work", "/work/sub"]);

await output(box, "echo memory > /dev/shm/state");
await box.pause();
assert.equal(await status(box), "paused");
await box.resume();
await box.hibernate();
assert.equal(await status(box), "hibernated");
await box.wake();
assert.equal(await output(box, "cat /dev/shm/state"), "memory");

assert.equal((await box.setTtl(1200)).ttl_seconds, 1200);
assert.equal((await box.setPersistent(true)).persistent, true);
await box.hibernate();
assert.equal(await output(box, "cat /dev/shm/state"), "memory");
assert.equal((await box.lifecycle()).ttl_seconds, 1200);

const snapshot = await box.snapshot();
assert.equal((await new Client().snapshots.get(snapshot.id)).sandbox_id, box.id);
const restored = await Sandbox.create({ fromSnapshot: snapshot.id });
const fork = await box.fork({ metadata: { branch: "one" } });
const tree = await box.forkTree({ count: 2 });
for (const copy of [restored, fork, ...tree]) {
  assert.equal(await output(copy, "cat /dev/shm/state /work/copy"), "memory\nhéllo");
}
const promotion = await tree[0].promote({ cleanupSiblings: true });
assert.deepEqual([promotion.winner, promotion.deleted], [tree[0].id, [tree[1].id]]);

await box.kill();
await assert.rejects(box.exec("true"), NotFoundError);
assert.deepEqual((await Sandbox.list()).map((s) => s.id), [restored.id, tree[0].id]);
console.log("all calls worked");
