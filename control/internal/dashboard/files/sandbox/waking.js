// What cannot be done without waking a sandbox says so first.
import { call } from "../lib/api.js";
import { tick } from "../lib/connection.js";
import { h, setText } from "../lib/dom.js";

/** @import { Tracked } from "../lib/tracker.js" */

/** A line that says what an action will do to the sandbox's sleep. @param {AbortSignal} signal @param {Tracked} sandbox @param {string} action */
export function wakeWarning(signal, sandbox, action) {
  const line = h("p", "warning");
  tick(signal, () => {
    const { state } = sandbox.record;
    line.classList.toggle("soft", state === "running");
    setText(line, state === "running" ? `${action} counts as use, and puts off its sleep.` : state === "deleted" ? "The sandbox is deleted." : `The sandbox is ${state}. ${action} wakes it.`);
  });
  return line;
}

/** A call wakes only a persistent sandbox by itself, and waits for no more than the hold. @param {Tracked} sandbox */
export async function wake(sandbox) {
  if (sandbox.record.state !== "running") await call("POST", `${sandbox.path}/wake`).finally(sandbox.changed);
}
