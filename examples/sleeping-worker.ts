// A process keeps its memory through a hibernation, and through a fork.
import { Client, type Sandbox } from "rouse";

const counter = "n=0; while read -r _; do echo $((n += 1)); done";

async function count(sandbox: Sandbox, pid: number): Promise<string> {
  using worker = await sandbox.attach(pid, (await sandbox.process(pid)).output_bytes);
  worker.write("\n");
  for await (const { data } of worker) return new TextDecoder().decode(data).trim();
  throw new Error("the worker has ended");
}

await using sandbox = await new Client().create({ persistent: true });
await sandbox.files.write("/home/note", "hello");
console.log((await sandbox.exec("cat /home/note")).stdout);

const { pid } = await sandbox.start(counter);
console.log("first:", await count(sandbox, pid));
await sandbox.hibernate();
console.log("after a sleep:", await count(sandbox, pid));
await using copy = await sandbox.fork();
console.log("in a fork:", await count(copy, pid));
