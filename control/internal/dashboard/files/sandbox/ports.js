// A sandbox's ports, and links to its private ones.
import { call } from "../lib/api.js";
import { previewLink } from "../lib/controls.js";
import { button, card, enable, h, notify } from "../lib/dom.js";
import { choice, field, form, parseTime } from "../lib/forms.js";
import { liveTable, table } from "../lib/table.js";
import { moment } from "../lib/words.js";

/** @import { PortState } from "../../types.js" */
/** @import { Tracked } from "../lib/tracker.js" */

/** @param {string} label */
const portField = (label, value = "") => field(label, "port", { type: "number", min: "1", max: "65535", required: true, defaultValue: value });

/** The server stores no share link, so only those made here can be listed. @param {Tracked} sandbox */
function shareLinks(sandbox) {
  const route = `${sandbox.path}/preview-token`;
  /** @type {{id: string, port: string, url: string, expires_at: string}[]} */
  let links = [];
  /** @param {string} [id] */
  async function revoke(id) {
    await call("DELETE", id ? `${route}/${id}` : route);
    made.show((links = links.filter((link) => id && link.id !== id)), true);
    notify(id ? "The link is revoked." : "All links are revoked.");
  }
  const made = table({
    headings: ["Port", "Link", "Expires", "Actions"], empty: "A link is shown here once, when it is made.",
    key: (/** @type {typeof links[number]} */ link) => link.id,
    cells: (link) => [link.port, h("code", "whole", link.url), moment(link.expires_at), button("Revoke", () => revoke(link.id), { className: "error" })],
  });
  made.show(links, true);
  const first = sandbox.record.ports.find(({ visibility }) => visibility !== "public");
  const share = form("Make a share link", [portField("Port to share", String(first?.port ?? "")), field("Lasts for", "time", { defaultValue: "1d", required: true }, "Up to 365d.")], async ({ port, time }) => {
    links = [{ ...(await call("POST", route, { port: Number(port), ttl_seconds: parseTime("A link's life", time) })), port }, ...links];
    made.show(links, true);
  });
  share.append(" ", button("Revoke all links", () => revoke(), { className: "error", ask: () => "Revoke every share link and token of this sandbox?" }));
  return card("Share links", share, made.node);
}

/** @type {import("./page.js").Tab} */
export function ports(signal, sandbox) {
  const route = `${sandbox.path}/ports`;
  /** @returns {Promise<PortState[]>} */
  const read = async () => (await call("GET", route)).ports;

  /** A port keeps its other settings. @param {number} port @param {string} visibility */
  async function declare(port, visibility) {
    const was = (await read()).find((known) => known.port === port);
    await call("PUT", `${route}/${port}`, { ...was, visibility, port: undefined, url: undefined, listening: undefined });
    changed();
  }
  const undeclared = () => (!sandbox.clocks ? "private, unless public_ports is set" : sandbox.clocks.public_ports ? "PUBLIC, because public_ports is set" : "private");
  function changed() {
    sandbox.changed();
    refresh();
  }

  const { node, refresh } = liveTable(signal, read, {
    headings: ["Port", "Address", "Visibility", "Listening", "Actions"], empty: "No port is declared or listening.", key: ({ port }) => port,
    cells: (port) => [
      String(port.port), previewLink(sandbox.record, port, port.url || "tcp"), port.visibility,
      sandbox.record.state === "running" ? (port.listening ? "yes" : "no") : `the sandbox is ${sandbox.record.state}`,
      [
        enable(button("Make public", () => declare(port.port, "public"), { ask: () => `Let anyone with the address reach port ${port.port}?` }), port.visibility !== "public"),
        enable(button("Make private", () => declare(port.port, "private")), port.visibility === "public"),
        enable(button("Remove", () => call("DELETE", `${route}/${port.port}`).then(changed), { className: "error", ask: () => `Remove the settings of port ${port.port}? It is then ${undeclared()}.` }),
          sandbox.record.ports.some((declared) => declared.port === port.port)),
      ],
    ],
  });
  const add = form("Declare the port", [portField("Port"), choice("Visibility", "visibility", ["private", "public"])], async ({ port, visibility }, own) => {
    await declare(Number(port), visibility);
    own.reset();
  });
  return [card("Ports", add, node, h("p", "soft", "Opening an address wakes the sandbox.")), shareLinks(sandbox)];
}
