// The timelines and the plot of wake times.
import { element, fill, valueOf } from "./dom.js";
import { duration, moment, why } from "./words.js";

/** @import { Event, Sandbox } from "./api.js" */

/** Returns the chosen period. Its end moves in steps of about a pixel. */
export function period() {
  const length = Number(valueOf("period")) * 1000;
  const step = Math.max(length / 600, 1000);
  const end = Math.ceil(Date.now() / step) * step;
  return { start: end - length, end, length };
}

/**
 * @param {Element} parent @param {Sandbox} sandbox @param {Event[]} events its changes of state
 * @param {number} horizon is when the kept events begin. What came before is not known.
 */
export function drawTimeline(parent, sandbox, events, horizon) {
  const { start, end, length } = period();
  fill(parent, [end, length, sandbox.state, events.at(-1)?.id], () => {
    const before = { state: events[0]?.from ?? sandbox.state, at: Math.max(Date.parse(sandbox.created_at), horizon), note: "" };
    const spells = [before, ...events.map((event) => ({ state: event.to, at: Date.parse(event.at), note: ` since ${moment(event.at)} (${why(event)})` }))];
    return spells.flatMap(({ state, at, note }, i) => {
      const [from, to] = [Math.max(at, start), spells[i + 1]?.at ?? end];
      if (to <= from || !state || state === "creating") return [];
      const spell = element("span", state);
      spell.title = state + note;
      spell.style.right = `${Math.max((100 * (end - to)) / length, 0)}%`;
      spell.style.width = `${(100 * (to - from)) / length}%`;
      return spell;
    });
  });
}

/** @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

const sleeps = ["paused", "hibernated", "stopped"];

/** @param {Element} plot @param {Element} legend @param {Event[]} events @param {(id: string) => string} name */
export function drawWakes(plot, legend, events, name) {
  const { start, end, length } = period();
  const wakes = events.filter((event) => event.to === "running" && sleeps.includes(event.from) && Date.parse(event.at) >= start);
  const inputs = [wakes.length, wakes.at(-1)?.id];
  fill(legend, inputs, () =>
    sleeps.flatMap((state) => {
      const times = wakes.filter((wake) => wake.from === state).map((wake) => wake.duration_ms).sort((a, b) => a - b);
      const median = (times[Math.floor((times.length - 1) / 2)] + times[Math.floor(times.length / 2)]) / 2;
      return times.length ? element("li", `dot ${state}`, `${times.length} from ${state}, median ${duration(median)}`) : [];
    }),
  );

  const { width, height } = plot.getBoundingClientRect();
  fill(plot, [inputs, end, length, width], () => {
    if (wakes.length === 0) return [shape("text", { x: "50%", y: "50%", "text-anchor": "middle" }, "Nothing has woken in this period.")];
    const [left, right, top, bottom] = [52, width - 6, 8, height - 22];
    const decades = Math.max(3, Math.ceil(Math.log10(Math.max(...wakes.map((wake) => wake.duration_ms)))));
    /** @param {number} ms */
    const y = (ms) => bottom - ((bottom - top) * Math.log10(Math.max(ms, 1))) / decades;
    const lines = Array.from({ length: decades + 1 }, (_, i) => 10 ** i).flatMap((ms) => [
      shape("line", { x1: left, x2: right, y1: y(ms), y2: y(ms) }),
      shape("text", { x: left - 8, y: y(ms) + 4, "text-anchor": "end" }, duration(ms)),
    ]);
    const dots = wakes.map((wake) => {
      const title = `${name(wake.sandbox_id)}: ${duration(wake.duration_ms)} from ${wake.from}, ${moment(wake.at)} (${why(wake)})`;
      const cx = Math.min(left + ((right - left) * (Date.parse(wake.at) - start)) / length, right);
      return shape("circle", { class: wake.from, cx, cy: y(wake.duration_ms), r: 3.5 }, shape("title", {}, title));
    });
    return [...lines, ...dots, shape("text", { x: left, y: height - 4 }, moment(start)), shape("text", { x: right, y: height - 4, "text-anchor": "end" }, "now")];
  });
}
