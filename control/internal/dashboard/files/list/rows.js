// The rows of one page of the list.
import { now } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { changes } from "../lib/events.js";
import { track } from "../lib/tracker.js";
import { nameOf } from "../lib/words.js";
import { rowView } from "./row.js";

/** @import { Event, Sandbox } from "../../types.js" */

/** @param {AbortSignal} signal */
export function rowsView(signal) {
  const node = h("ul", { id: "sandboxes" }), tracked = track(signal, draw);
  /** @type {Map<string, ReturnType<typeof rowView>>} */
  const rows = new Map();
  const onScreen = new IntersectionObserver((seen) => {
    for (const { target, isIntersecting } of seen) Object.assign(tracked.all.get(target.id) ?? {}, { inView: isIntersecting });
    draw();
  }, { rootMargin: "200px" });
  signal.addEventListener("abort", () => onScreen.disconnect());

  function draw() {
    /** @type {Map<string, Event[]>} */
    const histories = new Map([...rows.keys()].map((id) => [id, []]));
    for (const event of changes) histories.get(event.sandbox_id)?.push(event);
    rows.forEach((row, id) => row.draw(histories.get(id) ?? [], changes.length ? Date.parse(changes[0].at) : now()));
  }

  /** Whether a row's sandbox was deleted in the last five minutes. @param {string} id */
  const justDeleted = (id) => changes.some((event) => event.sandbox_id === id && event.to === "deleted" && now() - Date.parse(event.at) < 300_000);

  return {
    node, draw,
    /** @param {string} id */
    name(id) {
      const sandbox = tracked.all.get(id);
      return sandbox ? nameOf(sandbox.record) : id;
    },
    /** @param {Sandbox[]} records @param {boolean} keepDeleted leaves the rows that say why a sandbox has gone. */
    show(records, keepDeleted) {
      const listed = new Set(records.map((record) => tracked.add(record).record.id));
      for (const [id, sandbox] of tracked.all) {
        if (listed.has(id) || (keepDeleted && (sandbox.record.state === "deleted" || justDeleted(id)))) continue;
        const row = rows.get(id)?.node;
        if (row) onScreen.unobserve(row);
        row?.remove();
        rows.delete(id);
        tracked.all.delete(id);
      }
      [...tracked.all].sort(([, a], [, b]) => Date.parse(b.record.created_at) - Date.parse(a.record.created_at)).forEach(([id, sandbox], n) => {
        const row = rows.get(id) ?? rowView(sandbox);
        rows.set(id, row);
        onScreen.observe(row.node);
        if (node.children[n] !== row.node) node.insertBefore(row.node, node.children[n] ?? null);
      });
      draw();
    },
  };
}
