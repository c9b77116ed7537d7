// Timelines and plots.
import { now } from "./api.js";
import { connection } from "./connection.js";
import { fill, h, shape } from "./dom.js";
import { duration, moment, why } from "./words.js";

/** @import { Event, Sandbox } from "../../types.js" */

let chosen = 3600, lastLive = 0;

/** @param {() => void} draw */
export function periodPicker(draw) {
  const periods = Object.entries({ "Last 5 minutes": 300, "Last hour": 3600, "Last day": 86_400, "Last week": 604_800 });
  const select = h("select", { ariaLabel: "Period" }, ...periods.map(([label, seconds]) => h("option", { value: String(seconds), selected: seconds === chosen }, label)));
  select.onchange = () => {
    chosen = Number(select.value);
    draw();
  };
  return select;
}

/** Returns the chosen period. Its end moves in steps of about a pixel, and stands still while the page is not live. */
export function period() {
  if (!connection.stale || !lastLive) lastLive = now();
  const length = chosen * 1000, step = Math.max(length / 600, 1000), end = Math.ceil(lastLive / step) * step;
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
      if (to <= from || !state || state === "creating" || state === "deleted") return [];
      const spell = h("span", { className: state, title: state + note });
      spell.style.right = `${Math.max((100 * (end - to)) / length, 0)}%`;
      spell.style.width = `${(100 * (to - from)) / length}%`;
      return spell;
    });
  });
}

/** @param {string} label */
export const newPlot = (label) => shape("svg", { class: "plot", role: "img", "aria-label": label });

/** @param {string} text */
const centred = (text) => shape("text", { x: "50%", y: "50%", "text-anchor": "middle" }, text);

/**
 * Returns a plot's grid, and where a time and a height from 0 to 1 are on it.
 * @param {Element} plot @param {number} start @param {number} end @param {string[]} marks label evenly spaced heights.
 */
function frame(plot, start, end, marks) {
  const { width, height } = plot.getBoundingClientRect();
  const [left, right, top, bottom] = [64, width - 6, 8, height - 22];
  const x = (/** @type {number} */ at) => Math.min(left + ((right - left) * (at - start)) / (end - start), right);
  const y = (/** @type {number} */ share) => bottom - (bottom - top) * share;
  const grid = marks.flatMap((mark, n) => {
    const level = y(n / (marks.length - 1));
    return [shape("line", { x1: left, x2: right, y1: level, y2: level }), shape("text", { x: left - 8, y: level + 4, "text-anchor": "end" }, mark)];
  });
  grid.push(shape("text", { x: left, y: height - 4 }, moment(start)), shape("text", { x: right, y: height - 4, "text-anchor": "end" }, connection.stale ? moment(end) : "now"));
  return { grid, x, y };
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
      return times.length ? h("li", `dot ${state}`, `${times.length} from ${state}, median ${duration(median)}`) : [];
    }),
  );
  fill(plot, [inputs, end, length, plot.clientWidth, connection.stale], () => {
    if (wakes.length === 0) return [centred("Nothing has woken in this period.")];
    const decades = Math.max(3, Math.ceil(Math.log10(Math.max(...wakes.map((wake) => wake.duration_ms)))));
    const { grid, x, y } = frame(plot, start, end, Array.from({ length: decades + 1 }, (_, i) => duration(10 ** i)));
    return [...grid, ...wakes.map((wake) => {
      const title = `${name(wake.sandbox_id)}: ${duration(wake.duration_ms)} from ${wake.from}, ${moment(wake.at)} (${why(wake)})`;
      return shape("circle", { class: wake.from, cx: x(Date.parse(wake.at)), cy: y(Math.log10(Math.max(wake.duration_ms, 1)) / decades), r: 3.5 }, shape("title", {}, title));
    })];
  });
}

/**
 * Plots values over time, from 0 to top or to the greatest of them.
 * @param {Element} plot @param {{at: number, value: number}[]} points @param {number} top @param {(value: number) => string} format
 */
export function drawLine(plot, points, top, format) {
  fill(plot, [points.at(-1)?.at, plot.clientWidth, connection.stale], () => {
    if (points.length < 2) return [centred("Measuring…")];
    const most = Math.max(top, ...points.map(({ value }) => value)), end = points[points.length - 1].at;
    const { grid, x, y } = frame(plot, Math.min(points[0].at, end - 60_000), end, [0, most / 2, most].map(format));
    return [...grid, shape("polyline", { points: points.map(({ at, value }) => `${x(at)},${y(value / most)}`).join(" ") })];
  });
}
