// Times, sizes and reasons, for people.

/** @import { Event, Sandbox } from "../../types.js" */

/** @param {Sandbox} sandbox */
export const nameOf = (sandbox) => sandbox.name || sandbox.id.slice(0, 8);

/** @param {string} id */
export const addressOf = (id) => `/dashboard/sandboxes/${id}`;

/** A length of time in its two largest units, rounded down. @param {number} seconds */
export function span(seconds) {
  const s = Math.max(Math.floor(seconds), 0), m = Math.floor(s / 60), h = Math.floor(m / 60), d = Math.floor(h / 24);
  const parts = d ? [`${d} d`, `${h % 24} h`] : h ? [`${h} h`, `${m % 60} min`] : m ? [`${m} min`, `${s % 60} s`] : [`${s} s`];
  return parts.filter((part, n) => n === 0 || !part.startsWith("0")).join(" ");
}

/** @param {number} ms */
export const duration = (ms) => (ms >= 1000 ? `${Number((ms / 1000).toFixed(1))} s` : `${ms < 10 ? Number(ms.toFixed(1)) : Math.round(ms)} ms`);

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4), count = bytes / 1024 ** power;
  return `${Number(count.toFixed(count < 10 && power ? 1 : 0))} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

/** @param {number} number @param {string} one @param {string} [many] */
export const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;

const moments = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });
const days = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/** One that is months away is given as a day, with its year. @param {string | number} time */
export const moment = (time) => (Math.abs(new Date(time).getTime() - Date.now()) < 1e10 ? moments : days).format(new Date(time));

/** @param {Record<string, string>} [labels] */
export const pairs = (labels = {}) => Object.entries(labels).map((pair) => pair.join("="));

/** @type {Record<string, string>} */
const reasons = {
  created: "created", requested: "asked for", traffic: "a request", idle: "idle", pause_limit: "paused too long", schedule: "a schedule",
  memory_pressure: "its host needed the memory", move: "moved", host_lost: "its host was lost", failure: "a failure",
  shutdown: "Rouse shut down", recovery: "Rouse started", ttl: "idle for its whole TTL", unvisited: "not visited for too long",
  deadline: "its deadline passed", run_limit: "its run limit passed", create_failed: "its create failed",
  parent_deleted: "its parent was deleted", sibling_promoted: "another fork was promoted",
};

/** @param {Pick<Event, "reason" | "detail">} event */
export const why = (event) => [reasons[event.reason] ?? event.reason, event.detail].filter(Boolean).join(": ");
