// The terminal emulator, which `make build` adds to the dashboard's files.
import { h } from "../lib/dom.js";

/** @import { OpenScreen, Screen } from "./terminal.js" */

const folder = "/dashboard/third-party";

/** Resolves to nothing in a build without it. @type {(...all: Parameters<OpenScreen>) => Promise<Screen | undefined>} */
export async function xterm(parent, typed, resized) {
  /** @type {[typeof import("@xterm/xterm"), typeof import("@xterm/addon-fit")] | undefined} */
  const modules = await Promise.all([import(`${folder}/xterm.mjs`), import(`${folder}/addon-fit.mjs`)]).catch(() => undefined);
  if (!modules) return undefined;
  await new Promise((done) => parent.append(h("link", { rel: "stylesheet", href: `${folder}/xterm.css`, onload: done, onerror: done })));
  const terminal = new modules[0].Terminal({ fontSize: 14, fontFamily: "ui-monospace, monospace", minimumContrastRatio: 4.5, theme: { background: "#111113" } });
  const fit = new modules[1].FitAddon(), inner = parent.appendChild(h("div")), watch = new ResizeObserver(() => fit.fit());
  terminal.loadAddon(fit);
  terminal.open(inner);
  fit.fit();
  watch.observe(inner);
  terminal.attachCustomKeyEventHandler((key) => !(key.key === "Tab" && key.shiftKey));
  terminal.onData(typed);
  terminal.onResize(resized);
  terminal.focus();
  return {
    name: "xterm-256color",
    size: () => ({ cols: terminal.cols, rows: terminal.rows }),
    write: (bytes) => terminal.write(bytes),
    dispose() {
      watch.disconnect();
      terminal.dispose();
    },
  };
}
