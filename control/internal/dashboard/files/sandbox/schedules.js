// The commands for which a sandbox is woken at set times.
import { call } from "../lib/api.js";
import { button, card, h } from "../lib/dom.js";
import { field, form } from "../lib/forms.js";
import { liveTable } from "../lib/table.js";
import { moment } from "../lib/words.js";

/** @import { PlannedSchedule } from "../../types.js" */

/** @type {import("./page.js").Tab} */
export function schedules(signal, sandbox) {
  const route = `${sandbox.path}/lifecycle`;
  /** @returns {Promise<PlannedSchedule[]>} */
  const read = async () => (await call("GET", route)).schedules ?? [];

  /** The API replaces the whole list. @param {string} name @param {object} [change] Without it the schedule is removed. */
  async function replace(name, change) {
    const all = (await read()).map((schedule) => ({ ...schedule, next_at: undefined }));
    const was = all.find((schedule) => schedule.name.toLowerCase() === name.toLowerCase());
    await call("PATCH", route, { schedules: [...all.filter((schedule) => schedule !== was), ...(change ? [{ ...was, ...change }] : [])] });
    refresh();
  }

  const { node, refresh } = liveTable(signal, read, {
    headings: ["Name", "When", "Command", "Next run", "Actions"], empty: "It has no schedules.", key: ({ name }) => name,
    cells: ({ name, cron, time_zone, cmd, next_at }) => [
      name, [h("code", "", cron), ` ${time_zone || "UTC"}`], h("code", "", cmd), moment(next_at),
      button("Remove", () => replace(name), { className: "error", ask: () => `Remove the schedule ${name}?` }),
    ],
  });
  const editor = form("Save the schedule", [
    field("Name", "name", { required: true }), field("When", "cron", { required: true }, "Such as 0 3 * * *, @daily or @every 90m."),
    field("Time zone", "time_zone", { defaultValue: Intl.DateTimeFormat().resolvedOptions().timeZone }), field("Command", "cmd", { required: true }),
  ], async (values, own) => {
    await replace(values.name, values);
    own.reset();
  });
  return [card("Add or replace a schedule", h("p", "soft", "Each run wakes a persistent sandbox. Its result is in the Overview, and its output in the Logs."), editor), card("Schedules", node)];
}
