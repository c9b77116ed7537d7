// A sandbox's page: its state and buttons, and one of its tabs.
import { call } from "../lib/api.js";
import { tick } from "../lib/connection.js";
import { controlsView } from "../lib/controls.js";
import { h, setText } from "../lib/dom.js";
import { statusView, troubleOf } from "../lib/status.js";
import { track } from "../lib/tracker.js";
import { addressOf, nameOf } from "../lib/words.js";
import { clocks } from "./clocks.js";
import { copies } from "./copies.js";
import { files } from "./files.js";
import { logs } from "./logs.js";
import { overview } from "./overview.js";
import { ports } from "./ports.js";
import { releases } from "./releases.js";
import { schedules } from "./schedules.js";
import { services } from "./services.js";
import { terminal } from "./terminal.js";
import { usage } from "./usage.js";

/** @import { Child, Page } from "../../types.js" */
/** @typedef {(signal: AbortSignal, sandbox: import("../lib/tracker.js").Tracked) => Child[]} Tab */

/** @type {Record<string, Tab>} */
const tabs = { overview, logs, terminal, files, services, ports, clocks, schedules, releases, usage, copies };

/** @type {Page} */
export async function sandboxPage(signal, ref, tab) {
  const record = await call("GET", `/v1/sandboxes/${encodeURIComponent(ref)}`);
  const sandbox = Object.assign(track(signal, draw).add(record), { inView: true });
  const names = record.state === "deleted" ? ["overview"] : Object.keys(tabs), chosen = names.includes(tab) ? tab : "overview";
  const title = h("h1"), trouble = h("p", "trouble error"), status = statusView(sandbox), controls = controlsView(sandbox);
  function draw() {
    setText(title, nameOf(sandbox.record));
    setText(trouble, (trouble.title = troubleOf(sandbox)));
    status.draw();
    controls.draw();
  }
  tick(signal, draw);
  const links = names.map((name) =>
    h("a", { href: addressOf(record.id) + (name === "overview" ? "" : `/${name}`), ariaCurrent: name === chosen ? "page" : null }, name[0].toUpperCase() + name.slice(1)),
  );
  return [h("div", "heading", title, status.node, controls.node, trouble), h("nav", { className: "tabs", ariaLabel: "The sandbox's pages" }, ...links), ...tabs[chosen](signal, sandbox)];
}
