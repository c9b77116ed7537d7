// What a sandbox is, and what has happened to it.
import { listAll } from "../lib/api.js";
import { drawTimeline, period, periodPicker } from "../lib/charts.js";
import { connection, poll, tick } from "../lib/connection.js";
import { previewLink } from "../lib/controls.js";
import { card, failureLine, fill, h, setFacts, setText } from "../lib/dom.js";
import { onEvent } from "../lib/events.js";
import { duration, moment, pairs, why } from "../lib/words.js";

/** @import { Event } from "../../types.js" */
/** @import { Tracked } from "../lib/tracker.js" */

/** @param {Tracked} sandbox @returns {[string, string | null | undefined][]} */
function factsOf({ record, clocks }) {
  const wake = clocks?.last_wake, obstacles = record.state === "running" && !connection.stale ? (clocks?.awake_because ?? []) : [];
  return [
    ["ID", record.id], ["Template", record.template], ["Fork of", record.parent_id], ["From snapshot", record.from_snapshot],
    ["Size", `${record.cpu} CPU, ${record.memory_mb} MB of memory, ${record.disk_gb} GB of disk`],
    ["Host", `${record.host} (${record.runtime}), ${record.durability.replace("_", " ")}`],
    ["Created", moment(record.created_at)],
    ["Labels", pairs(record.metadata).join("\n") || undefined],
    ["Last wake", wake && `${duration(wake.duration_ms)} from ${wake.from}${wake.request ? `, for ${wake.request}` : ""}`],
    ["Last error", record.last_error],
    ["Awake because", obstacles.map(({ reason, detail }) => `${reason.replaceAll("_", " ")}: ${detail}`).join("\n") || undefined],
  ];
}

/** @param {Event} event */
function historyRow(event) {
  const what = event.type === "state" ? h("span", `dot ${event.to}`, event.to) : h("span", "", event.type.replace("_", " "));
  return h("li", "", h("span", "soft", moment(event.at)), what, h("span", "", why(event)), h("span", "soft", duration(event.duration_ms)));
}

/** @type {import("./page.js").Tab} */
export function overview(signal, sandbox) {
  const facts = h("dl", "facts"), previews = h("p", "ports"), timeline = h("div", "timeline large"), since = h("span"), until = h("span");
  const history = h("ol", { id: "history" }), failure = failureLine();
  /** A sandbox's own events reach further back than the workspace's. @type {Event[]} */
  let events = [];
  function draw() {
    const { record } = sandbox, changes = events.filter((event) => event.type === "state"), open = record.state === "deleted" ? [] : record.ports;
    setFacts(facts, factsOf(sandbox));
    fill(previews, open, () => open.map((port) => previewLink(record, port, `Open port ${port.port}`)));
    drawTimeline(timeline, record, changes, changes.length ? Date.parse(changes[0].at) : Infinity);
    setText(since, moment(period().start));
    setText(until, connection.stale ? moment(period().end) : "now");
    fill(history, events.at(-1)?.id ?? "", () => events.toReversed().map(historyRow));
  }
  const readAgain = poll(signal, 5000, async () => {
    events = [...events, ...(await listAll(`${sandbox.path}/events`, { cursor: events.at(-1)?.id ?? "" }))].slice(-1000);
    draw();
  }, failure);
  onEvent(signal, (event) => event.sandbox_id === sandbox.record.id && readAgain());
  tick(signal, draw);
  return [
    card("About", previews, facts),
    h("section", "card", h("div", "bar", h("h2", "", "Awake and asleep"), periodPicker(draw)), timeline, h("div", "axis soft", since, until), failure, history),
  ];
}
