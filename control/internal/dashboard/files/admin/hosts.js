// The machines that run sandboxes, and what sleep saves them.
import { call, listAll } from "../lib/api.js";
import { poll } from "../lib/connection.js";
import { button, card, enable, failureLine, h, setFacts } from "../lib/dom.js";
import { liveTable } from "../lib/table.js";
import { count, size } from "../lib/words.js";

/** @import { Host, Page, Savings } from "../../types.js" */

/** @returns {Promise<Host[]>} */
const readHosts = () => listAll("/v1/hosts");

/** @param {number} megabytes */
const sizeOfMB = (megabytes) => size(megabytes * 2 ** 20);

/** @param {AbortSignal} signal */
function savings(signal) {
  const facts = h("dl", "facts"), failure = failureLine();
  poll(signal, 5000, async () => {
    const all = await readHosts();
    /** @type {Savings[]} */
    const answers = [];
    for (const { id, state } of all) if (state !== "lost") await call("GET", `/v1/hosts/${id}/savings`, undefined, { limit: 4000 }).then((saved) => answers.push(saved), () => {});
    const sum = (/** @type {keyof Savings} */ name) => answers.reduce((total, saved) => total + saved[name], 0);
    setFacts(facts, [
      ["Memory", `${sizeOfMB(sum("memory_mb"))}, which ${count(sum("sleepers"), "hibernated or stopped sandbox", "hibernated or stopped sandboxes")} would reserve if awake`],
      ["Disk", `${size(sum("compacted_bytes"))} by compacting memory images, and ${size(sum("archived_bytes"))} by archiving to object storage`],
      ["Counted", `${answers.length} of ${count(all.length, "host")}, in all workspaces`],
    ]);
  }, failure);
  return card("What sleep is saving", facts, failure);
}

/** The most that each draining host has been seen to hold. @type {Map<string, number>} */
const atStart = new Map();

/** @param {Host} host */
function stateOf({ id, state, sandboxes, snapshots, drain_error }) {
  const left = sandboxes + snapshots, name = h("div", `dot ${{ alive: "running", draining: "paused", drained: "stopped", lost: "failed" }[state]}`, state);
  atStart.set(id, state === "draining" ? Math.max(left, atStart.get(id) ?? 0) : left);
  if (state !== "draining") return name;
  const max = Math.max(atStart.get(id) ?? 0, 1);
  return [
    name, h("progress", { max, value: max - left, ariaLabel: "The drain's progress" }),
    h("div", "soft", `${count(sandboxes, "sandbox", "sandboxes")} and ${count(snapshots, "snapshot")} left`), drain_error && h("div", "error", drain_error),
  ];
}

/** @type {Page} */
export async function hosts(signal) {
  /** @param {string} method @param {string} path @returns {() => void} */
  const change = (method, path) => () => call(method, `/v1/hosts/${path}`).then(refresh);
  const { node, refresh } = liveTable(signal, readHosts, {
    headings: ["Host", "State", "Sandboxes", "Room", "Actions"], empty: "No host has registered.", key: ({ id }) => id,
    cells: (host) => [
      [host.id, h("div", "soft", `${host.runtime}, ${count(host.cores, "core")}`)], stateOf(host), host.sandboxes.toLocaleString("en"),
      host.state === "lost" ? "not known" : [h("div", "", `${sizeOfMB(host.load.memory_mb)} of ${sizeOfMB(host.memory_mb)} of memory reserved`), h("div", "soft", `${sizeOfMB(host.free_disk_mb)} of disk free`)],
      [
        enable(button("Drain", change("POST", `${host.id}/drain`), { ask: () => `Move everything off ${host.id}? Its running sandboxes sleep for the move.` }), host.state === "alive"),
        enable(button("Undrain", change("DELETE", `${host.id}/drain`)), host.state.startsWith("drain")),
        enable(button("Remove", change("DELETE", host.id), { className: "error", ask: () => `Take ${host.id} off the list? Its sandboxes keep their records.` }), host.state === "lost"),
      ],
    ],
  });
  return [h("h1", "", "Hosts"), savings(signal), card("All hosts", node)];
}
