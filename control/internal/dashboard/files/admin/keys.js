// The API keys of every workspace.
import { call, listAll } from "../lib/api.js";
import { connection } from "../lib/connection.js";
import { button, card, h } from "../lib/dom.js";
import { checkbox, field, form } from "../lib/forms.js";
import { liveTable } from "../lib/table.js";
import { moment } from "../lib/words.js";

/** @import { Key, Page } from "../../types.js" */

/** @type {Page} */
export async function keys(signal) {
  const secret = h("p", { role: "status" });
  /** @returns {Promise<Key[]>} */
  const read = () => listAll("/v1/keys");
  const { node, refresh } = liveTable(signal, read, {
    headings: ["Name", "Workspace", "Rights", "Made", "Actions"], empty: "There is only the key in Rouse's configuration, which is not listed.", key: ({ id }) => id,
    cells: ({ id, name, workspace, operator, created_at }) => [
      [name, h("div", "soft", id)], workspace, operator ? "operator" : "its workspace", moment(created_at),
      button("Revoke", () => call("DELETE", `/v1/keys/${id}`).then(refresh), { className: "error", ask: () => `Revoke the key ${name || id}? Whatever uses it stops working.` }),
    ],
  });
  const make = form("Make a key", [
    field("Name", "name"), field("Workspace", "workspace", { defaultValue: connection.workspace.name, required: true }, "A new name makes a new workspace."),
    checkbox("An operator's: it manages keys, quotas and hosts", "operator"),
  ], async ({ name, workspace, operator }, own) => {
    const made = await call("POST", "/v1/keys", { name, workspace, operator: Boolean(operator) });
    secret.replaceChildren("Copy the key now. It is not shown again: ", h("code", "whole", made.key));
    own.reset();
    refresh();
  });
  return [h("h1", "", "Keys"), card("New key", make, secret), card("All keys", node)];
}
