// The dialog about one sandbox.
import { list } from "./api.js";
import { drawTimeline, period } from "./charts.js";
import { buttons, links } from "./controls.js";
import { byId, element, fill, notify } from "./dom.js";
import { store } from "./store.js";
import { countdown, duration, moment, nameOf, why } from "./words.js";

/** @import { Event, Sandbox } from "./api.js" */

const dialog = /** @type {HTMLDialogElement} */ (byId("detail"));
/** A sandbox's own events reach further back than the workspace's. @type {{id: string, events: Event[], readAfter?: string}} */
let shown = { id: "", events: [] };

/** @param {string} id */
export function openDetail(id) {
  shown = { id, events: [] };
  dialog.showModal();
  drawDetail();
}

export function drawDetail() {
  const sandbox = store.sandboxes.get(shown.id);
  if (!dialog.open || !sandbox) return dialog.close();
  store.watched.add(sandbox.id);
  void readEvents(shown);
  byId("detail-name").textContent = nameOf(sandbox);
  byId("detail-since").textContent = moment(period().start);
  fill(byId("detail-actions"), [sandbox.id, sandbox.state], () => buttons(sandbox, true));
  drawFacts(sandbox);
  const changes = shown.events.filter((event) => event.type === "state");
  drawTimeline(byId("detail-timeline"), sandbox, changes, changes.length ? Date.parse(changes[0].at) : Infinity);
  fill(byId("history"), [sandbox.id, shown.events.at(-1)?.id], () =>
    shown.events.toReversed().map((event) => {
      const what = event.type === "state" ? element("span", `dot ${event.to}`, event.to) : element("span", "", event.type.replace("_", " "));
      return element("li", "", element("span", "soft", moment(event.at)), what, element("span", "", why(event)), element("span", "soft", duration(event.duration_ms)));
    }),
  );
}

/** @param {typeof shown} into */
async function readEvents(into) {
  const latest = store.events.findLast((event) => event.sandbox_id === into.id)?.id ?? "";
  if (into.readAfter === latest) return;
  into.readAfter = latest;
  try {
    const { items } = await list(`/v1/sandboxes/${into.id}/events`, 2000);
    if (into.readAfter === latest) into.events = items;
    drawDetail();
  } catch (error) {
    notify(`Could not read the events: ${/** @type {Error} */ (error).message}`);
  }
}

const clock = element("span", "soft");

/** @param {Sandbox} sandbox */
function drawFacts(sandbox) {
  const clocks = store.clocks.get(sandbox.id);
  const wake = clocks?.last_wake;
  clock.textContent = countdown(sandbox, clocks);
  const facts = Object.entries({
    "Awake because": clocks?.awake_because.map(({ reason, detail }) => `${reason.replaceAll("_", " ")}: ${detail}`).join("; "),
    "Last wake": wake && `${duration(wake.duration_ms)} from ${wake.from}${wake.request ? `, for ${wake.request}` : ""}`,
    "Last error": sandbox.last_error,
    ID: sandbox.id,
    "Fork of": sandbox.parent_id,
    Template: sandbox.template,
    Size: `${sandbox.cpu} CPU, ${sandbox.memory_mb} MB of memory, ${sandbox.disk_gb} GiB of disk`,
    Host: `${sandbox.host} (${sandbox.runtime}), ${sandbox.durability.replace("_", " ")}`,
    Created: moment(sandbox.created_at),
  });
  const rows = [...facts.filter(([, value]) => value), ...Object.entries(sandbox.metadata)];
  fill(byId("facts"), [sandbox.state, sandbox.ports, rows], () => [
    element("dt", "", "State"), element("dd", `dot ${sandbox.state}`, `${sandbox.state} `, clock),
    ...(sandbox.ports.length ? [element("dt", "", "Previews"), element("dd", "ports", ...links(sandbox))] : []),
    ...rows.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value ?? "")]),
  ]);
}
