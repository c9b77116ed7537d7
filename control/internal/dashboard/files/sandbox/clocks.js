// The form for when a sandbox sleeps, and when it is deleted.
import { call, now as serverTime } from "../lib/api.js";
import { poll } from "../lib/connection.js";
import { card, failureLine, h } from "../lib/dom.js";
import { checkbox, choice, field, form, formatTime, parseTime, valuesIn } from "../lib/forms.js";
import { moment } from "../lib/words.js";

/** @import { Lifecycle } from "../../types.js" */

const times = /** @type {const} */ ([
  ["idle_timeout_seconds", "Idle time", "A persistent sandbox sleeps after this. Empty is never."],
  ["ttl_seconds", "TTL", "One that is not persistent is deleted after this long idle."],
  ["delete_after_seconds", "Delete if unvisited for", "Only while it sleeps. Empty is never."],
]);

/** These count from the moment that they are saved, so their fields start empty, and whatever is typed is sent. */
const countdowns = /** @type {const} */ ([
  ["keep_awake_seconds", "Keep awake for", "It wakes nothing."],
  ["deadline_seconds", "New deadline", "The sandbox is then deleted, whatever it is doing."],
  ["run_limit_seconds", "New run limit", "It counts again from each wake."],
]);

/** @param {Lifecycle} now @param {typeof countdowns[number][0]} name */
function present(now, name) {
  const seconds = now[name];
  if (!seconds) return "None is set.";
  return `${name === "run_limit_seconds" ? `The present one is ${formatTime(seconds)}` : `The present one ends at ${moment(serverTime() + 1000 * seconds)}`}, and 0 removes it.`;
}

/** @type {import("./page.js").Tab} */
export function clocks(signal, sandbox) {
  const route = `${sandbox.path}/lifecycle`, place = h("div"), failure = failureLine();

  /** @param {Lifecycle} now */
  function show(now) {
    const editor = form("Save the clocks", [
      checkbox("Persistent: it sleeps when idle, and wakes on request", "persistent", now.persistent),
      choice("Sleep as", "idle_action", [["hibernate", "hibernated"], ["pause", "paused"], ["stop", "stopped"]], now.idle_action),
      ...times.map(([name, label, hint]) => field(label, name, { value: formatTime(now[name]) }, hint)),
      ...countdowns.map(([name, label, hint]) => field(label, name, { placeholder: "unchanged" }, `From now. ${hint} ${present(now, name)}`)),
      choice("At the run limit", "run_limit_action", ["delete", "hibernate", "stop"], now.run_limit_action || "delete"),
    ], async (values) => {
      const edits = Object.entries(values).filter(([name, text]) => text !== shown[name]).map(([name, text]) => {
        const label = [...times, ...countdowns].find((time) => time[0] === name)?.[1];
        return [name, label ? parseTime(label, text) : name === "persistent" ? Boolean(text) : text];
      });
      show(await call("PATCH", route, Object.fromEntries(edits)));
      place.querySelector("button")?.focus();
      place.append(h("p", { className: "soft", role: "status" }, edits.length ? "The clocks are saved." : "Nothing was changed."));
      sandbox.changed();
    });
    const shown = valuesIn(editor);
    place.replaceChildren(editor);
  }
  poll(signal, 2000, async () => place.hasChildNodes() || show(await call("GET", route)), failure);
  return [card("Clocks", h("p", "soft", "Give times as 90s, 5m, 2h or 7d. Saving wakes nothing."), failure, place)];
}
