// What the page knows of the workspace, kept up to date.
import { Refusal, call, followEvents, list } from "./api.js";

/** @import { Event, Lifecycle, Sandbox } from "./api.js" */

export const mostSandboxes = 2000;
const mostEvents = 20_000;

export const store = {
  /** @type {Map<string, Sandbox>} */
  sandboxes: new Map(),
  /** @type {Map<string, Lifecycle & {readAt: number}>} */
  clocks: new Map(),
  /** Changes of state, oldest first. @type {Event[]} */
  events: [],
  /** The sandboxes that are on the screen, whose clocks are worth reading. @type {Set<string>} */
  watched: new Set(),
  loaded: false,
  more: false,
  trouble: "",
};

/** The sandboxes whose records may be out of date. @type {Set<string>} */
const stale = new Set();
let listedAt = 0;
let streaming = true;

/** @param {number} ms */
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @param {string} id */
export const reread = (id) => stale.add(id);

/** @param {() => void} changed */
export function keepUpToDate(changed) {
  void follow();
  void repeat(readRecords, changed);
  void repeat(readClocks, changed);
}

async function follow() {
  for (let cursor = "0-0"; ; await pause(2000)) {
    await followEvents(cursor, (events) => {
      streaming = true;
      for (const event of events) {
        cursor = event.id ?? cursor;
        stale.add(event.sandbox_id);
        if (event.type === "state") store.events.push(event);
      }
      store.events.splice(0, store.events.length - mostEvents);
    }).catch(() => {}); // The reading of records says what is wrong.
    streaming = false;
  }
}

/** @param {() => Promise<boolean>} read @param {() => void} changed */
async function repeat(read, changed) {
  for (; ; await pause(150)) {
    if (document.hidden) continue;
    try {
      if (await read()) changed();
    } catch (error) {
      store.trouble = `Not live: ${error instanceof Refusal ? error.message : "Rouse does not answer"}.`;
      listedAt = 0;
      changed();
      await pause(2000);
    }
  }
}

// One loop does all of the reading, so an older answer never replaces a newer one.
async function readRecords() {
  const ids = [...stale];
  stale.clear();
  ids.forEach((id) => store.clocks.delete(id));
  // A change of settings has no event.
  if (ids.length > 20 || Date.now() - listedAt > (streaming ? 20_000 : 2000)) {
    const { items, more } = await list("/v1/sandboxes", mostSandboxes);
    Object.assign(store, { sandboxes: new Map(items.map((record) => [record.id, record])), more, loaded: true, trouble: "" });
    listedAt = Date.now();
    return true;
  }
  for (const id of ids) {
    const record = await call("GET", `/v1/sandboxes/${id}`).catch((error) => {
      if (error.status !== 404) throw error;
    });
    if (!record || record.state === "deleted") store.sandboxes.delete(id);
    else store.sandboxes.set(id, record);
  }
  return ids.length > 0;
}

async function readClocks() {
  let read = false;
  for (const id of [...store.watched]) {
    const record = store.sandboxes.get(id);
    const patience = record?.state === "running" ? 2000 : 30_000;
    if (!record || Date.now() - (store.clocks.get(id)?.readAt ?? 0) < patience || Date.now() - (failedAt.get(id) ?? 0) < 5000) continue;
    try {
      store.clocks.set(id, { ...(await call("GET", `/v1/sandboxes/${id}/lifecycle`)), readAt: Date.now() });
    } catch {
      store.clocks.delete(id); // Its host is away, and its state will say so.
      failedAt.set(id, Date.now());
    }
    read = true;
  }
  return read;
}

/** @type {Map<string, number>} */
const failedAt = new Map();
