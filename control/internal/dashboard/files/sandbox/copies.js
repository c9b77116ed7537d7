// A sandbox's snapshots and forks. Making either wakes nothing but the copy.
import { call, listAll } from "../lib/api.js";
import { button, card, enable, h } from "../lib/dom.js";
import { field, form } from "../lib/forms.js";
import { liveTable } from "../lib/table.js";
import { addressOf, moment, nameOf, size } from "../lib/words.js";

/** @import { Sandbox, Snapshot } from "../../types.js" */
/** @import { Tracked } from "../lib/tracker.js" */

/** @param {AbortSignal} signal @param {Tracked} sandbox */
function snapshots(signal, sandbox) {
  /** @returns {Promise<Snapshot[]>} */
  const read = async () => (await listAll("/v1/snapshots", { sandbox_id: sandbox.record.id })).toReversed();
  const { node, refresh } = liveTable(signal, read, {
    headings: ["Name", "Taken", "Has", "Size", "Actions"], empty: "It has no snapshots.", key: ({ id }) => id,
    cells: ({ id, name, created_at, has_memory, size_bytes }) => [
      name || id, moment(created_at), has_memory ? "files and memory" : "files", size(size_bytes),
      [
        h("a", { href: `/dashboard/new?snapshot=${id}` }, "Create a sandbox"),
        button("Delete", () => call("DELETE", `/v1/snapshots/${id}`).then(refresh), { className: "error", ask: () => `Delete the snapshot ${name || id}? Its copies stay.` }),
      ],
    ],
  });
  const take = form("Take a snapshot", [field("Snapshot's name", "name")], async ({ name }, own) => {
    await call("POST", `${sandbox.path}/snapshots`, { name });
    own.reset();
    refresh();
  });
  take.className = "inline";
  return card("Snapshots", h("p", "soft", "A snapshot outlives its sandbox. Taking one wakes nothing."), take, node);
}

/** @param {AbortSignal} signal @param {Tracked} sandbox */
function forks(signal, sandbox) {
  /** @returns {Promise<Sandbox[]>} */
  const read = async () => (await call("GET", `/v1/sandboxes?order=newest&parent_id=${sandbox.record.id}`)).items;
  const { node, refresh } = liveTable(signal, read, {
    headings: ["Fork", "State", "Made", "Actions"], empty: "It has no forks.", key: ({ id }) => id,
    cells: (fork) => [
      h("a", { href: addressOf(fork.id) }, nameOf(fork)), [h("span", `dot ${fork.state}`, fork.state), fork.promoted && ", promoted"], moment(fork.created_at),
      enable(button("Promote", () => call("POST", `/v1/sandboxes/${fork.id}/promote`).then(refresh)), !fork.promoted),
    ],
  });
  const about = "A fork is a running copy, with the same processes. It is deleted with this sandbox unless it is promoted. The newest 100 are listed.";
  return card("Forks", h("p", "soft", about), h("div", "actions", button("Fork", () => call("POST", `${sandbox.path}/fork`).then(refresh), { className: "primary" })), node);
}

/** @type {import("./page.js").Tab} */
export const copies = (signal, sandbox) => [snapshots(signal, sandbox), forks(signal, sandbox)];
