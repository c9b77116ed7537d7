// What a sandbox is doing, what is wrong with it, and what its clocks will do next.
import { now } from "./api.js";
import { connection } from "./connection.js";
import { fill, h, setText } from "./dom.js";
import { span, why } from "./words.js";

/** @import { Tracked } from "./tracker.js" */

/** @param {Tracked} sandbox */
export const troubleOf = ({ record, unreachable }) => (record.state === "deleted" ? "" : record.trouble || (connection.stale ? "" : unreachable));

/** @param {Tracked} sandbox */
function activityOf({ record, clocks }) {
  if (!clocks || record.state === "creating" || record.state === "deleted") return "";
  if (record.state !== "running") return record.trouble ? "" : clocks.persistent ? "wakes on request" : "until woken by hand";
  if (clocks.awake_because.some(({ reason }) => reason === "requests_in_flight")) return "in use";
  if (!clocks.persistent || clocks.idle_timeout_seconds === 0) return "stays awake";
  const left = Math.max(clocks.idle_timeout_seconds - clocks.idle_seconds, clocks.keep_awake_seconds) - (now() - clocks.readAt) / 1000;
  if (left >= 1) return `sleeps in ${span(left)}`;
  return clocks.awake_because.some(({ reason }) => reason === "sleep_failed") ? "cannot sleep" : "due to sleep";
}

/** A deadline is in the record too, so it shows even if the host is away. @param {Tracked} sandbox */
function deletionOf({ record, clocks }) {
  if (record.state === "deleted") return record.deleted_reason ? why({ reason: record.deleted_reason }) : "";
  const byUse = clocks?.expires_by === "ttl" || clocks?.expires_by === "unvisited";
  const times = [{ at: record.deadline_at, note: "" }, { at: clocks?.expires_by === "deadline" ? undefined : clocks?.expires_at, note: byUse ? " unless used" : "" }];
  const [first] = times.flatMap(({ at, note }) => (at ? { at: Date.parse(at), note } : [])).sort((a, b) => a.at - b.at);
  if (!first) return "";
  const left = (first.at - 500 - now()) / 1000; // The server rounds expires_at to a second.
  return left < 1 ? "due to be deleted" : `deleted in ${span(left)}${first.note}`;
}

/** Two lines, which keep their height. @param {Tracked} sandbox */
export function statusView(sandbox) {
  const state = h("span"), activity = h("span", "soft"), deletion = h("div", "deletion");
  return {
    node: h("div", "status", h("div", "", state, " ", activity), deletion),
    draw() {
      const { stale } = connection, name = sandbox.record.state, troubled = Boolean(troubleOf(sandbox));
      fill(state, [name, stale, troubled], () => [h("span", `dot ${name} ${troubled ? "troubled" : ""}`, stale && name !== "deleted" ? `was ${name}` : name)]);
      setText(activity, stale ? "" : activityOf(sandbox));
      setText(deletion, stale && name !== "deleted" ? "" : deletionOf(sandbox));
    },
  };
}
