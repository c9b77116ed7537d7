// The form for when a sandbox sleeps, and when it is deleted.
import { call } from "../lib/api.js";
import { poll } from "../lib/connection.js";
import { card, failureLine, h } from "../lib/dom.js";
import { checkbox, choice, field, form, formatTime, parseTime, valuesIn } from "../lib/forms.js";

/** @import { Lifecycle } from "../../types.js" */

const times = /** @type {const} */ ([
  ["idle_timeout_seconds", "Idle time", "A persistent sandbox sleeps after this. Empty is never."],
  ["keep_awake_seconds", "Keep awake for", "From now. It wakes nothing."],
  ["ttl_seconds", "TTL", "One that is not persistent is deleted after this long idle."],
  ["delete_after_seconds", "Delete if unvisited for", "Only while it sleeps. Empty is never."],
  ["deadline_seconds", "Deadline", "Deleted this long from now, whatever it is doing."],
  ["run_limit_seconds", "Run limit", "The longest that it runs, from now and from each wake."],
]);

/** @type {import("./page.js").Tab} */
export function clocks(signal, sandbox) {
  const route = `${sandbox.path}/lifecycle`, place = h("div"), failure = failureLine();

  /** @param {Lifecycle} now */
  function show(now) {
    const editor = form("Save the clocks", [
      checkbox("Persistent: it sleeps when idle, and wakes on request", "persistent", now.persistent),
      choice("Sleep as", "idle_action", [["hibernate", "hibernated"], ["pause", "paused"], ["stop", "stopped"]], now.idle_action),
      ...times.map(([name, label, hint]) => field(label, name, { value: formatTime(now[name]) }, hint)),
      choice("At the run limit", "run_limit_action", ["delete", "hibernate", "stop"], now.run_limit_action || "delete"),
    ], async (values) => {
      // Only what was edited is sent. Sending a deadline again would put it off.
      const edits = Object.entries(values).filter(([name, text]) => text !== shown[name]).map(([name, text]) => {
        const label = times.find((time) => time[0] === name)?.[1];
        return [name, label ? parseTime(label, text) : name === "persistent" ? Boolean(text) : text];
      });
      show(await call("PATCH", route, Object.fromEntries(edits)));
      place.querySelector("button")?.focus();
      place.append(h("p", { className: "soft", role: "status" }, "The clocks are saved."));
      sandbox.changed();
    });
    const shown = valuesIn(editor);
    place.replaceChildren(editor);
  }
  poll(signal, 2000, async () => place.hasChildNodes() || show(await call("GET", route)), failure);
  return [card("Clocks", h("p", "soft", "Give times as 90s, 5m, 2h or 7d. Saving wakes nothing."), failure, place)];
}
