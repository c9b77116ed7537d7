// The list of sandboxes.
import { drawTimeline } from "./charts.js";
import { buttons, links } from "./controls.js";
import { openDetail } from "./detail.js";
import { byId, element, fill, valueOf } from "./dom.js";
import { mostSandboxes, store } from "./store.js";
import { countdown, nameOf } from "./words.js";

/** @import { Event, Sandbox } from "./api.js" */

/** @type {Map<string, ReturnType<typeof newRow>>} */
const rows = new Map();
let chosenState = "";

const onScreen = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) store.watched[isIntersecting ? "add" : "delete"](target.id);
  drawList();
});

/** @param {Sandbox} sandbox */
function newRow(sandbox) {
  const parts = {
    name: element("button", "name", nameOf(sandbox)), labels: element("span", "soft"), state: element("div"), clock: element("div", "soft"),
    timeline: element("div", "timeline"), ports: element("div", "ports"), actions: element("div", "actions"),
  };
  parts.name.onclick = parts.timeline.onclick = () => openDetail(sandbox.id);
  const row = element("li", "", element("div", "who", parts.name, parts.labels), element("div", "status", parts.state, parts.clock), parts.timeline, parts.ports, parts.actions);
  row.id = sandbox.id;
  onScreen.observe(row);
  return { row, ...parts };
}

/** @param {Sandbox} sandbox */
const labelsOf = (sandbox) => [sandbox.template, ...Object.entries(sandbox.metadata).map((pair) => pair.join("="))].join(" · ");

export function drawList() {
  for (const [id, { row }] of rows) {
    if (store.sandboxes.has(id)) continue;
    onScreen.unobserve(row);
    row.remove();
    rows.delete(id);
    store.watched.delete(id);
    store.clocks.delete(id);
  }
  /** @type {Map<string, Event[]>} */
  const histories = new Map([...store.watched].map((id) => [id, []]));
  for (const event of store.events) histories.get(event.sandbox_id)?.push(event);
  const horizon = store.events.length ? Date.parse(store.events[0].at) : Date.now();
  const search = valueOf("search").trim().toLowerCase();
  let shown = 0;
  for (const [id, sandbox] of store.sandboxes) {
    const parts = rows.get(id) ?? newRow(sandbox);
    if (!rows.has(id)) byId("sandboxes").prepend(parts.row);
    rows.set(id, parts);
    const labels = labelsOf(sandbox);
    parts.row.hidden = !sandbox.state.includes(chosenState) || !`${sandbox.name} ${id} ${labels}`.toLowerCase().includes(search);
    shown += Number(!parts.row.hidden);
    fill(parts.labels, labels, () => [labels]);
    fill(parts.state, sandbox.state, () => [element("span", `dot ${sandbox.state}`, sandbox.state)]);
    fill(parts.ports, sandbox.ports, () => links(sandbox));
    fill(parts.actions, sandbox.state, () => buttons(sandbox, false));
    const clock = (store.watched.has(id) && countdown(sandbox, store.clocks.get(id))) || "\u00a0";
    fill(parts.clock, clock, () => [clock]);
    const history = histories.get(id);
    if (history) drawTimeline(parts.timeline, sandbox, history, horizon);
  }
  drawStates();
  byId("none").hidden = !store.loaded || rows.size > 0;
  const notes = [shown === 0 && rows.size > 0 && "No sandbox matches.", store.more && `Only the oldest ${mostSandboxes.toLocaleString("en")} are listed. rouse sandbox list has them all.`];
  byId("list-note").textContent = notes.filter(Boolean).join(" ");
  byId("list-note").hidden = !notes.some(Boolean);
}

function drawStates() {
  const all = [...store.sandboxes.values()];
  const counts = ["running", "paused", "hibernated", "stopped", "failed"]
    .map((state) => ({ state, count: all.filter((sandbox) => sandbox.state === state).length }))
    .filter(({ state, count }) => count > 0 || state === chosenState);
  fill(byId("states"), [counts, chosenState], () =>
    counts.map(({ state, count }) => {
      const button = element("button", `dot ${state}`, `${count} ${state}`);
      button.setAttribute("aria-pressed", String(state === chosenState));
      button.onclick = () => {
        chosenState = state === chosenState ? "" : state;
        drawList();
        byId("states").querySelector(`button.${state}`)?.closest("button")?.focus();
      };
      return button;
    }),
  );
}
