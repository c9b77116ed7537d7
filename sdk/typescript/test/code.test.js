// e2e/sdks_test.go runs these against a Rouse that has the code-interpreter template.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import * as rouse from "rouse";

const sandbox = await new rouse.Client().create({ template: "code-interpreter" });
const { code } = sandbox;
after(() => sandbox.delete());

test("run and stream", async () => {
  const { stdout, results } = await code.run("import os; a = 6; print(os.environ['A']); {'a': a}", { env: { A: "é" } });
  assert.deepEqual([stdout, results.map((result) => result.json)], ["é\n", [{ a: 6 }]]);
  const [parts, shown] = [[], []];
  const error = await code.stream("print(a, flush=True); display(7); a / 0", ({ data }) => parts.push(data), { onResult: ({ text }) => shown.push(text) });
  assert.deepEqual([Buffer.concat(parts).toString(), shown, error.name], ["6\n", ["7"], "ZeroDivisionError"]);
});

test("contexts", async () => {
  const { id: context } = await code.createContext({ language: "javascript" });
  const ids = [];
  for await (const { id } of code.contexts()) ids.push(id);
  assert.ok(ids.includes(context));
  assert.equal((await code.run("const b = 7; console.log(`${b}`)", { context })).stdout, "7\n");
  await code.restartContext(context);
  assert.equal((await code.run("b", { context })).error.name, "ReferenceError");
  await code.removeContext(context);
  await assert.rejects(code.run("1", { context }), rouse.NotFoundError);
});

test("an abort interrupts the code", async () => {
  const abort = new AbortController();
  const running = code.stream("import time; c = 8; print(flush=True); time.sleep(600)", () => abort.abort(), { signal: abort.signal });
  await assert.rejects(running, { name: "AbortError" });
  assert.equal((await code.run("c", { timeout_seconds: 60 })).results[0].text, "8");
});
