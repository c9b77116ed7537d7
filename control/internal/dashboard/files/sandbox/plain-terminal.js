// A terminal of plain lines, for a build without xterm.js.
import { button, h } from "../lib/dom.js";
import { field, form } from "../lib/forms.js";

const mostText = 200_000;

// eslint-disable-next-line no-control-regex -- These are what it removes.
const escapes = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)|[\x00-\x08\x0b-\x1f]/g;

/** Removes the sequences that only a terminal can show, such as colours. @param {string} text */
export const withoutEscapes = (text) => text.replace(escapes, "");

/** @type {import("./terminal.js").OpenScreen} */
export function plainTerminal(parent, typed) {
  const output = h("div", { className: "screen", tabIndex: 0, role: "log", ariaLabel: "Output" }), decoder = new TextDecoder();
  const input = form("Send", [field("Input", "line", {}, "This build has no terminal emulator, so programs that draw a screen do not work.")], ({ line }, own) => {
    typed(`${line}\n`);
    own.reset();
  });
  input.append(" ", button("Interrupt", () => typed("\x03")));
  parent.append(output, input);
  input.querySelector("input")?.focus();
  let text = "";
  return {
    name: "dumb",
    size: () => ({ cols: 80, rows: 24 }),
    write(bytes) {
      text = (text + decoder.decode(bytes, { stream: true })).slice(-mostText);
      output.textContent = withoutEscapes(text);
      output.scrollTop = output.scrollHeight;
    },
    dispose() {},
  };
}
