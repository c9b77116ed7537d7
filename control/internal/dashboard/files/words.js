// Times, clocks and reasons, for people.

/** @import { Event, Lifecycle, Sandbox } from "./api.js" */

/** @param {Sandbox} sandbox */
export const nameOf = (sandbox) => sandbox.name || sandbox.id.slice(0, 8);

/** @param {number} seconds */
export function span(seconds) {
  seconds = Math.max(Math.ceil(seconds), 0);
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/** @param {number} ms */
export const duration = (ms) => (ms >= 1000 ? `${Number((ms / 1000).toFixed(1))} s` : `${ms < 10 ? Number(ms.toFixed(1)) : Math.round(ms)} ms`);

const moments = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });

/** @param {string | number} time */
export const moment = (time) => moments.format(new Date(time));

/** @type {Record<string, string>} */
const reasons = {
  created: "created", requested: "asked for", traffic: "a request", idle: "idle", pause_limit: "paused too long",
  memory_pressure: "its host needed the memory", move: "moved", host_lost: "its host was lost", failure: "a failure",
  shutdown: "Rouse shut down", recovery: "Rouse started",
};

/** @param {Event} event */
export const why = (event) => [reasons[event.reason] ?? event.reason, event.detail].filter(Boolean).join(": ");

/**
 * Says what the clocks will do next.
 * @param {Sandbox} sandbox @param {Lifecycle & {readAt: number}} [clocks]
 */
export function countdown(sandbox, clocks) {
  if (!clocks) return "";
  const since = (Date.now() - clocks.readAt) / 1000;
  const idle = clocks.idle_seconds + since;
  /** @type {[number, string][]} */
  const due = [];
  if (clocks.deadline_seconds !== null) due.push([clocks.deadline_seconds - since, "deleted"]);
  if (clocks.awake_because.some(({ reason }) => reason === "requests_in_flight")) return "in use";
  if (!clocks.persistent) due.push([Math.max(clocks.ttl_seconds - idle, clocks.keep_awake_seconds - since), "expires"]);
  else if (sandbox.state === "running" && clocks.idle_timeout_seconds > 0) due.push([Math.max(clocks.idle_timeout_seconds - idle, clocks.keep_awake_seconds - since), "sleeps"]);
  const [next] = due.sort((a, b) => a[0] - b[0]);
  if (next) return `${next[1]} in ${span(next[0])}`;
  return sandbox.state === "running" ? "stays awake" : "wakes on request";
}
