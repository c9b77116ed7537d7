// The workspace's events, which the whole tab shares.
import { follow } from "./connection.js";

/** @import { Event } from "../../types.js" */

const mostKept = 20_000;

/** Changes of state, oldest first. @type {Event[]} */
export const changes = [];
/** @type {Set<(event: Event) => void>} */
const listeners = new Set();

/** @param {AbortSignal} signal @param {(event: Event) => void} listener */
export function onEvent(signal, listener) {
  if (!signal.aborted) listeners.add(listener);
  signal.addEventListener("abort", () => listeners.delete(listener));
}

export function followWorkspace() {
  let cursor = "0-0";
  void follow(new AbortController().signal, () => `/v1/events?cursor=${cursor}`, {
    /** @param {Event} event */
    event(event) {
      cursor = event.id ?? cursor;
      if (event.type === "state" && changes.push(event) > mostKept) changes.splice(0, mostKept / 10);
      listeners.forEach((listener) => listener(event));
    },
  });
}
