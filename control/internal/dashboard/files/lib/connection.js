// Whether the page is live, and the loops that keep it so.
import { call, now, openSocket } from "./api.js";
import { byId, lockButtons, messageOf } from "./dom.js";
import { moment } from "./words.js";

/** @import { Workspace } from "../../types.js" */

const beatPeriod = 1500, beatLimit = 4000;
/** The server sends something on a stream every 15 seconds. */
const streamLimit = 20_000;

export const connection = Object.assign(new EventTarget(), {
  /** @type {Workspace} */
  workspace: { name: "", operator: false, sandboxes: {} },
  stale: false,
});

/**
 * Waits for a time, or less if the connection comes back, the tab comes into view or cutShort has an event.
 * @param {number} ms @param {AbortSignal} [signal] @param {EventTarget} [cutShort]
 */
function pause(ms, signal, cutShort) {
  const done = new AbortController();
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, ms), options = { signal: done.signal };
    done.signal.onabort = () => clearTimeout(timer);
    signal?.addEventListener("abort", resolve, options);
    cutShort?.addEventListener("again", resolve, options);
    connection.addEventListener("back", resolve, options);
    document.addEventListener("visibilitychange", resolve, options);
  }).finally(() => done.abort());
}

/** @param {string} trouble */
function setTrouble(trouble) {
  const was = connection.stale;
  connection.stale = Boolean(trouble);
  if (byId("connection").textContent !== trouble) byId("connection").textContent = trouble;
  document.body.classList.toggle("stale", connection.stale);
  lockButtons(connection.stale);
  if (was !== connection.stale) connection.dispatchEvent(new Event(was ? "back" : "lost"));
}

/** Asks for the workspace over and over, and resolves at the first answer. */
export const watchConnection = () =>
  new Promise((answered) => {
    void (async () => {
      for (let heardAt = 0; ; await pause(document.hidden ? 30_000 : beatPeriod)) {
        try {
          connection.workspace = await call("GET", "/v1/workspace", undefined, { limit: beatLimit });
          heardAt = now();
          setTrouble("");
          answered(undefined);
        } catch (error) {
          setTrouble(`Not live: ${messageOf(error)}.${heardAt ? ` This page shows how things were at ${moment(heardAt)}.` : ""}`);
        }
      }
    })();
  });

/**
 * Calls read now and then once a period, while the page is live and in view. Calls never overlap, so an older answer
 * never replaces a newer one. It returns a function that brings the next call forward.
 * @param {AbortSignal} signal @param {number} period @param {() => unknown} read @param {Element} [status] shows a failure.
 */
export function poll(signal, period, read, status) {
  const again = new EventTarget();
  let wanted = true;
  void (async () => {
    while (!signal.aborted) {
      const due = (wanted || !document.hidden) && !connection.stale;
      wanted = false;
      try {
        if (due) await read();
        if (due) status?.replaceChildren();
      } catch (error) {
        status?.replaceChildren(`This could not be read, and may be out of date: ${messageOf(error)}.`);
      }
      if (!wanted) await pause(period, signal, again);
    }
  })();
  return () => {
    wanted = true;
    again.dispatchEvent(new Event("again"));
  };
}

/** Calls draw now, once a second, and when the connection or the window changes. @param {AbortSignal} signal @param {() => void} draw */
export function tick(signal, draw) {
  const timer = setInterval(draw, 1000);
  signal.addEventListener("abort", () => clearInterval(timer));
  for (const type of ["lost", "back"]) connection.addEventListener(type, draw, { signal });
  addEventListener("resize", draw, { signal });
  if (signal.aborted) clearInterval(timer);
  else draw();
}

/**
 * Follows one of the API's streams over a WebSocket, and opens it again whenever it ends or falls silent.
 * @param {AbortSignal} signal @param {() => string} path
 * @param {{opened?: () => void, closed?: () => void, event: (data: any) => void}} on
 */
export async function follow(signal, path, on) {
  for (; !signal.aborted; await pause(2000, signal)) {
    const socket = openSocket(path()), over = new AbortController();
    await new Promise((end) => {
      let silence = setTimeout(end, streamLimit);
      signal.addEventListener("abort", end, { signal: over.signal });
      socket.onopen = () => on.opened?.();
      socket.onclose = end;
      socket.onmessage = ({ data }) => {
        clearTimeout(silence);
        silence = setTimeout(end, streamLimit);
        const [, name, json] = /^event: (\w+)\ndata: ([^\n]*)/m.exec(data) ?? [];
        if (json && name !== "error") on.event(JSON.parse(json));
      };
    });
    over.abort();
    socket.onmessage = socket.onopen = null;
    socket.close();
    on.closed?.();
  }
}
