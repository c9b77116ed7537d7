// The output of a sandbox's services, as it comes. The host keeps it, so reading it wakes nothing.
import { follow } from "../lib/connection.js";
import { h, setText } from "../lib/dom.js";
import { choice } from "../lib/forms.js";
import { moment } from "../lib/words.js";
import { withoutEscapes } from "./plain-terminal.js";

/** @import { LogLine } from "../../types.js" */

const mostLines = 2000;

/** @type {import("./page.js").Tab} */
export function logs(signal, sandbox) {
  const lines = h("div", { className: "screen log", tabIndex: 0, role: "log", ariaLabel: "Log", ariaLive: "off" }), state = h("span", { className: "soft", role: "status" });
  const picker = choice("Service", "service", [["", "all"], ...sandbox.record.services.map(({ name }) => name)]);
  let stream = new AbortController(), atEnd = true, scrolling = 0;
  lines.onscroll = () => (atEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 20);

  function start() {
    stream.abort();
    const own = (stream = new AbortController()), service = picker.querySelector("select")?.value ?? "";
    void follow(AbortSignal.any([signal, own.signal]), () => `${sandbox.path}/logs?tail=500&service=${encodeURIComponent(service)}`, {
      opened() {
        lines.replaceChildren(); // The past lines come again.
        setText(state, "Live. Reading the log wakes nothing.");
      },
      closed: () => own.signal.aborted || setText(state, "Not live: the log is out of reach, and is being tried again."),
      /** @param {LogLine} line */
      event(line) {
        lines.append(h("div", line.stream, h("span", "origin", `${moment(line.time)} ${line.service} `), h("bdi", "", withoutEscapes(line.line))));
        if (lines.childElementCount > mostLines) lines.firstElementChild?.remove();
        cancelAnimationFrame(scrolling);
        if (atEnd) scrolling = requestAnimationFrame(() => (lines.scrollTop = lines.scrollHeight));
      },
    });
  }
  picker.onchange = start;
  start();
  return [h("section", "card", h("div", "bar", h("h2", "", "Logs"), state, picker), lines)];
}
