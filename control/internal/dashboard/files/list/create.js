// The form for a new sandbox.
import { call, listAll } from "../lib/api.js";
import { button, h } from "../lib/dom.js";
import { checkbox, choice, field, form, lines, parsePairs, parseTime, valuesIn } from "../lib/forms.js";
import { go, parameter } from "../lib/router.js";
import { addressOf, moment } from "../lib/words.js";

/** @import { Child, Page, Snapshot, Template } from "../../types.js" */

/** A group of like rows, to which a person can add. @param {string} title @param {string} add @param {() => Child[]} fields */
function repeated(title, add, fields) {
  const rows = h("div");
  const node = h("fieldset", "", h("legend", "", title), rows, button(add, () => {
    const row = h("div", "fields", ...fields());
    row.append(button("Remove", () => row.remove()));
    rows.append(row);
    row.querySelector("input")?.focus();
  }));
  return { node, values: () => [...rows.children].map(valuesIn) };
}

/** @param {string} title @param {Child[]} fields */
const group = (title, ...fields) => h("fieldset", "", h("legend", "", title), h("div", "fields", ...fields));

/** What is left empty is left out, and gets the server's default or the snapshot's value. @param {Record<string, string>} values */
function requestFrom(values) {
  const [kind, source] = values.source.split(/:(.*)/), persistent = Boolean(values.persistent), limit = parseTime("The idle time", values.idle);
  return {
    [kind]: source, name: values.name, entrypoint: Boolean(values.entrypoint) || undefined, persistent,
    ...Object.fromEntries(["cpu", "memory_mb", "disk_gb"].filter((name) => values[name]).map((name) => [name, Number(values[name])])),
    ...(values.idle && { [persistent ? "idle_timeout_seconds" : "ttl_seconds"]: limit }),
    ...(persistent && { idle_action: values.idle_action }),
    deadline_seconds: parseTime("The deadline", values.deadline) || undefined,
    env: parsePairs("the environment", values.env), metadata: parsePairs("the labels", values.metadata),
  };
}

/** @type {Page} */
export async function create() {
  const wanted = parameter("snapshot");
  /** @type {[Template[], Snapshot[]]} */
  const [templates, snapshots] = await Promise.all([listAll("/v1/templates"), listAll("/v1/snapshots")]);
  if (wanted && !snapshots.some(({ id }) => id === wanted)) snapshots.push(await call("GET", `/v1/snapshots/${encodeURIComponent(wanted)}`));
  /** @type {[string, string][]} */
  const sources = [];
  for (const name of new Set(templates.map((template) => template.name))) sources.push([`template:${name}`, `Template ${name}`]);
  for (const { id, name, created_at } of snapshots.toReversed()) sources.push([`from_snapshot:${id}`, `Snapshot ${name || id.slice(0, 13)}, ${moment(created_at)}`]);

  const services = repeated("Services", "Add a service", () => [
    field("Service name", "service", { required: true, placeholder: "web" }), field("Command", "cmd", { required: true, placeholder: "httpd -f -p 8000 -h /home" }),
  ]);
  const ports = repeated("Ports", "Add a port", () => [
    field("Port", "port", { type: "number", min: "1", max: "65535", required: true, placeholder: "8000" }), choice("Visibility", "visibility", ["private", "public"]),
  ]);
  const fields = [
    group("Source",
      choice("Start from", "source", sources, wanted ? `from_snapshot:${wanted}` : `template:${parameter("template") || "base"}`, "A snapshot's size, ports and services are kept unless you give others."),
      field("Name", "name", { maxLength: 63 }, "Optional. Letters, digits, dots, dashes and underscores."),
      checkbox("Run the template's entry point", "entrypoint")),
    services.node, ports.node,
    group("Clocks",
      checkbox("Persistent: it sleeps when idle, and is not deleted", "persistent", true),
      field("Idle time", "idle", { placeholder: "5m" }, "Until it sleeps: 5m unless given, and 0 is never. If it is not persistent, until it is deleted: 1h unless given."),
      choice("Sleep as", "idle_action", [["hibernate", "hibernated"], ["pause", "paused"], ["stop", "stopped"]]),
      field("Deadline", "deadline", { placeholder: "none" }, "Deleted this long from now, whatever it is doing.")),
    group("Size",
      field("CPU cores", "cpu", { type: "number", min: "0.1", max: "64", step: "any", placeholder: "1" }),
      field("Memory, MB", "memory_mb", { type: "number", min: "128", placeholder: "512" }),
      choice("Disk", "disk_gb", [["", "default"], ["10", "10 GB"], ["20", "20 GB"], ["40", "40 GB"]])),
    group("Environment and labels", lines("Environment", "env", "One KEY=VALUE on each line."), lines("Labels", "metadata", "The same. A search finds them.")),
  ];
  return [
    h("h1", "", "New sandbox"),
    h("section", "card", form("Create", fields, async (values) => {
      const lists = {
        services: services.values().map(({ service, cmd }) => ({ name: service, cmd })),
        ports: ports.values().map(({ port, visibility }) => ({ port: Number(port), visibility })),
      };
      const made = await call("POST", "/v1/sandboxes", { ...requestFrom(values), ...Object.fromEntries(Object.entries(lists).filter(([, all]) => all.length)) });
      if (location.pathname === "/dashboard/new") go(addressOf(made.id));
    })),
  ];
}
