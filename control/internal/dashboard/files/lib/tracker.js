// Keeps the records and the clocks of a page's sandboxes up to date. Reading them wakes nothing.
import { Refusal, call, now } from "./api.js";
import { connection, poll } from "./connection.js";
import { messageOf } from "./dom.js";
import { onEvent } from "./events.js";

/** @import { Lifecycle, Sandbox } from "../../types.js" */

/** One sandbox, as far as the page knows it. */
export class Tracked {
  /** @type {Lifecycle & {readAt: number} | undefined} */
  clocks;
  /** Why its host did not give the clocks. */
  unreachable = "";
  /** A change of settings has no event, so a sandbox in view is read again and again. */
  inView = false;
  recordDue = Date.now() + 3000;
  clocksDue = 0;
  /** Has it read again at once. */
  changed = () => {};

  /** @param {Sandbox} record */
  constructor(record) {
    /** @type {Sandbox} */
    this.record = record;
    this.path = `/v1/sandboxes/${record.id}`;
  }

  async readRecord() {
    this.recordDue = Date.now() + 3000;
    try {
      this.record = await call("GET", this.path);
    } catch (error) {
      if (error instanceof Refusal && error.status === 404) this.record = { ...this.record, state: "deleted" };
    }
  }

  async readClocks() {
    this.clocksDue = Date.now() + (this.record.state === "running" ? 2000 : 5000);
    try {
      const readAt = now();
      this.clocks = { ...(await call("GET", `${this.path}/lifecycle`, undefined, { limit: 4000 })), readAt };
      this.unreachable = "";
    } catch (error) {
      this.clocks = undefined;
      this.unreachable = error instanceof Refusal && error.status < 500 ? "" : messageOf(error);
      this.clocksDue = Date.now() + 5000;
    }
  }
}

/**
 * Returns the sandboxes that are tracked, by ID, and a function that adds one.
 * @param {AbortSignal} signal @param {() => void} draw
 */
export function track(signal, draw) {
  /** @type {Map<string, Tracked>} */
  const all = new Map();
  /** One call at a time leaves the browser's few connections to other tabs. @param {"recordDue" | "clocksDue"} due @param {"readRecord" | "readClocks"} read */
  const loop = (due, read) => poll(signal, 500, async () => {
    for (const sandbox of [...all.values()]) {
      if (!sandbox.inView || sandbox[due] > Date.now() || sandbox.record.state === "deleted" || signal.aborted || connection.stale) continue;
      await sandbox[read]();
      draw();
    }
  });
  const loops = [loop("recordDue", "readRecord"), loop("clocksDue", "readClocks")];
  onEvent(signal, (event) => all.get(event.sandbox_id)?.changed());
  connection.addEventListener("back", () => all.forEach((sandbox) => sandbox.changed()), { signal });
  return {
    all,
    /** @param {Sandbox} record */
    add(record) {
      const sandbox = all.get(record.id) ?? new Tracked(record);
      sandbox.changed = () => {
        sandbox.recordDue = sandbox.clocksDue = 0;
        loops.forEach((again) => again());
      };
      all.set(record.id, sandbox);
      return sandbox;
    },
  };
}
