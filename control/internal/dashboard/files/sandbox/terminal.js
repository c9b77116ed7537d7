// A shell in the sandbox. It lasts until it is ended, so leaving the page wakes nothing, and coming back finds it again.
import { call, openSocket } from "../lib/api.js";
import { button, card, enable, h, setText } from "../lib/dom.js";
import { plainTerminal } from "./plain-terminal.js";
import { wake, wakeWarning } from "./waking.js";
import { xterm } from "./xterm.js";

/** @import { Tracked } from "../lib/tracker.js" */

/**
 * @typedef {{name: string, size: () => {cols: number, rows: number}, write: (bytes: Uint8Array) => void, dispose: () => void}} Screen
 * @typedef {(parent: HTMLElement, typed: (text: string) => void, resized: () => void) => Screen | Promise<Screen>} OpenScreen
 */

const shell = "cd; if command -v bash >/dev/null; then exec bash -l; else exec sh -l; fi";

// eslint-disable-next-line no-control-regex -- A terminal reports its focus and the mouse with these, which must wake nothing.
const notTyped = /^\x1b\[[IOM<]/;

/** Returns the route of this tab's shell, which it starts unless it is still running. @param {Tracked} sandbox @param {Screen} screen */
async function findShell(sandbox, screen) {
  const name = `rouse-shell-${sandbox.record.id}`, tag = sessionStorage.getItem(name) ?? `dashboard ${Date.now()}`;
  sessionStorage.setItem(name, tag);
  /** @type {{items: {pid: number, tag?: string, running: boolean}[]}} */
  const { items } = await call("GET", `${sandbox.path}/processes`, undefined, { limit: 60_000 });
  const { pid } = items.find((process) => process.running && process.tag === tag) ??
    (await call("POST", `${sandbox.path}/processes`, { cmd: shell, tag, pty: screen.size(), env: { TERM: screen.name } }));
  return `${sandbox.path}/processes/${pid}`;
}

/** @type {import("./page.js").Tab} */
export function terminal(signal, sandbox) {
  const place = h("div", { className: "terminal", hidden: true }), state = h("span", { className: "soft", role: "status" });
  /** @type {Screen | undefined} */
  let screen;
  /** @type {WebSocket | undefined} */
  let socket;
  let process = "", sentSize = "";

  /** @param {string | Uint8Array<ArrayBuffer>} message */
  const send = (message) => socket?.readyState === WebSocket.OPEN && socket.send(message);
  function sendSize() {
    const size = JSON.stringify({ type: "resize", ...screen?.size() });
    if (size !== sentSize && socket?.readyState === WebSocket.OPEN) send((sentSize = size));
  }
  /** Keys go in order, even while one of them waits for a wake. @type {Promise<unknown>} */
  let typing = Promise.resolve();
  /** @param {string} text */
  function typed(text) {
    if (sandbox.record.state !== "running" && notTyped.test(text)) return;
    typing = typing.then(async () => {
      if (!sandbox.record.persistent) await wake(sandbox).catch(() => {}); // The socket then closes, and says so.
      sendSize();
      send(new TextEncoder().encode(text));
    });
  }
  // Any message wakes the sandbox, so a sleeper learns of a new size with the next key.
  const resized = () => sandbox.record.state === "running" && sendSize();

  async function attach() {
    await wake(sandbox);
    screen?.dispose();
    place.replaceChildren();
    place.hidden = false;
    const shown = (screen = (await xterm(place, typed, resized)) ?? (await plainTerminal(place, typed, resized)));
    process = await findShell(sandbox, shown);
    if (signal.aborted) return;
    let ending = "The connection has ended. Open the terminal to join the shell again.";
    [socket, sentSize] = [openSocket(`${process}/attach`), ""];
    setAttached(true, "Connecting…");
    socket.onopen = () => {
      sendSize();
      setText(state, "Connected. Shift+Tab leaves the terminal.");
    };
    socket.onclose = () => setAttached(false, ending);
    socket.onmessage = ({ data }) => {
      if (typeof data !== "string") return shown.write(new Uint8Array(data, 1));
      const message = JSON.parse(data);
      if (message.type === "exit") ending = `The shell has ended with exit code ${message.exit_code}.`;
    };
  }

  const open = button("Open a terminal", attach, { className: "primary" }), end = enable(button("End the shell", () => wake(sandbox).then(() => call("DELETE", process))), false);
  /** @param {boolean} attached @param {string} text */
  function setAttached(attached, text) {
    enable(open, !attached);
    enable(end, attached);
    setText(state, text);
  }
  signal.addEventListener("abort", () => {
    socket?.close();
    screen?.dispose();
  });
  return [card("Terminal", wakeWarning(signal, sandbox, "Opening, typing in or ending a terminal"), h("div", "actions", open, end, state), place)];
}
