// The commands that a sandbox keeps running.
import { call } from "../lib/api.js";
import { button, card, h } from "../lib/dom.js";
import { field, form, setValues } from "../lib/forms.js";
import { liveTable } from "../lib/table.js";
import { count } from "../lib/words.js";

/** @import { ServiceState } from "../../types.js" */

/** @type {import("./page.js").Tab} */
export function services(signal, sandbox) {
  const route = `${sandbox.path}/services`;
  /** @returns {Promise<ServiceState[]>} */
  const read = async () => (await call("GET", route)).services;

  /** @param {ServiceState} service */
  function stateOf({ running, restarts }) {
    if (sandbox.record.state !== "running") return `the sandbox is ${sandbox.record.state}`;
    return `${running ? "running" : "not running"}${restarts ? `, ${count(restarts, "restart")}` : ""}`;
  }

  /** @param {string} name */
  async function edit(name) {
    const service = (await read()).find((service) => service.name === name);
    setValues(editor, { name, cmd: service?.cmd ?? "", cwd: service?.cwd ?? "" });
    editor.querySelectorAll("input")[1].focus();
  }

  const { node, refresh } = liveTable(signal, read, {
    headings: ["Name", "Command", "State", "Last exit", "Actions"], empty: "It has no services.", key: ({ name }) => name,
    cells: (service) => [
      service.name, h("code", "", service.cmd), stateOf(service), h("span", { className: "clipped", title: service.last_exit ?? "" }, service.last_exit),
      [button("Edit", () => edit(service.name)), button("Remove", () => call("DELETE", `${route}/${service.name}`).then(refresh), { className: "error", ask: () => `End and remove ${service.name}?` })],
    ],
  });
  const fields = [field("Name", "name", { required: true }), field("Command", "cmd", { required: true }, "A shell line that stays in the foreground."), field("Folder", "cwd", {}, "Optional.")];
  const editor = form("Save the service", fields, async ({ name, cmd, cwd }, own) => {
    // A service keeps the settings that this form lacks.
    const was = (await read()).find((service) => service.name.toLowerCase() === name.toLowerCase());
    await call("PUT", `${route}/${encodeURIComponent(name)}`, { ...was, cmd, cwd, name: undefined, running: undefined, restarts: undefined, last_exit: undefined });
    own.reset();
    refresh();
  });
  return [card("Add or change a service", h("p", "soft", "It starts at once, or at the next wake. Nothing here wakes the sandbox."), editor), card("Services", node)];
}
