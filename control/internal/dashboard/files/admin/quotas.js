// A workspace's quotas. An operator can choose the workspace, and change them.
import { call, withQuery } from "../lib/api.js";
import { connection } from "../lib/connection.js";
import { card, h } from "../lib/dom.js";
import { field, form } from "../lib/forms.js";
import { go, parameter } from "../lib/router.js";
import { liveTable } from "../lib/table.js";

/** @import { Page, WorkspaceQuotas } from "../../types.js" */

const kinds = /** @type {const} */ ([["sandboxes", "Sandboxes"], ["memory_mb", "Memory, MB"], ["snapshots", "Snapshots"], ["creates_per_minute", "Creates a minute"]]);

/** @type {Page} */
export async function quotas(signal) {
  const { name, operator } = connection.workspace, workspace = (operator && parameter("workspace")) || name;
  const route = operator ? `/v1/quotas/${encodeURIComponent(workspace)}` : "/v1/quotas";
  /** @returns {Promise<WorkspaceQuotas>} */
  const read = () => call("GET", route);
  const first = await read();
  const { node, refresh } = liveTable(signal, async () => {
    const { limits, used } = await read();
    return kinds.map(([kind, label]) => ({ label, used: used[kind] ?? 0, limit: limits[kind] ?? undefined }));
  }, {
    headings: ["Quota", "Used", "Limit"], empty: "", key: ({ label }) => label,
    cells: ({ label, used, limit }) => [
      label, used.toLocaleString("en"), limit === undefined ? "none" : [h("meter", { max: limit, value: used, ariaLabel: `${label} used` }), ` ${limit.toLocaleString("en")}`],
    ],
  });
  const pick = form("Show", [field("Workspace", "workspace", { value: workspace, required: true })], (values) => go(withQuery("/dashboard/quotas", values)));
  pick.className = "inline";
  const limits = kinds.map(([kind, label]) => field(label, kind, { type: "number", min: "0", placeholder: "no limit", value: String(first.limits[kind] ?? "") }));
  const edit = form("Save the quotas", limits, async (values) => {
    await call("PUT", route, Object.fromEntries(kinds.map(([kind]) => [kind, values[kind] ? Number(values[kind]) : null])));
    refresh();
  });
  return [
    h("h1", "", "Quotas"),
    card(`Of the workspace ${first.workspace}`, operator && pick, node, h("p", "soft", "Quotas bound what is created, and never refuse a wake. Memory counts sleepers too.")),
    operator && card("Change them", edit),
  ];
}
