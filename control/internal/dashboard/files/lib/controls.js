// A sandbox's buttons and preview links.
import { call } from "./api.js";
import { button, enable, h } from "./dom.js";
import { ownMark } from "./key.js";
import { addressOf, nameOf } from "./words.js";

/** @import { PortState, Sandbox } from "../../types.js" */
/** @import { Tracked } from "./tracker.js" */

/** @type {Record<string, {from: string[], loss?: string}>} */
const actions = {
  Wake: { from: ["paused", "hibernated", "stopped", "failed"] },
  Pause: { from: ["running"] },
  Hibernate: { from: ["running", "paused"] },
  Stop: { from: ["running", "paused"], loss: "Its processes end, and its files stay." },
  Restart: { from: ["running"], loss: "Its processes end, and its files stay." },
  Delete: { from: ["creating", "running", "paused", "hibernated", "stopped", "failed"], loss: "Its files go too, and so do its forks that are not promoted." },
};

/**
 * Each action has a button of its own in every state, so that none takes another's place.
 * @param {Tracked} sandbox @param {string[]} [names]
 */
export function controlsView(sandbox, names = Object.keys(actions)) {
  const buttons = names.map((name) => {
    const { loss } = actions[name];
    const act = () => (name === "Delete" ? call("DELETE", sandbox.path) : call("POST", `${sandbox.path}/${name.toLowerCase()}`)).finally(sandbox.changed);
    return button(name, act, { ask: () => (loss ? `${name} ${nameOf(sandbox.record)}? ${loss}` : ""), className: name === "Delete" ? "error" : "" });
  });
  return {
    node: h("div", "actions", ...buttons),
    draw: () => names.forEach((name, n) => enable(buttons[n], actions[name].from.includes(sandbox.record.state))),
  };
}

/**
 * A private port's link leads to a page that makes a share link, so it works however it is opened.
 * @param {Sandbox} record @param {PortState} port @param {string} [text]
 */
export function previewLink(record, { port, url, visibility, protocol }, text = `:${port}`) {
  if (protocol === "tcp") return h("span", { title: "A TCP port has no preview" }, text);
  const href = visibility === "public" ? url : `${addressOf(record.id)}/open/${port}${ownMark()}`;
  return h("a", { href, target: "_blank", rel: "noopener", title: `Open the ${visibility} preview, which wakes a sleeping sandbox` }, text);
}
