// What a sandbox uses. The server keeps only totals, so the plots begin when the page is opened.
import { call, now } from "../lib/api.js";
import { drawLine, newPlot } from "../lib/charts.js";
import { poll, tick } from "../lib/connection.js";
import { card, failureLine, h, setFacts } from "../lib/dom.js";
import { size, span } from "../lib/words.js";

/** @import { Usage } from "../../types.js" */

const mostSamples = 900;

/** @type {import("./page.js").Tab} */
export function usage(signal, sandbox) {
  const cpu = newPlot("Cores in use"), memory = newPlot("Memory in use"), network = newPlot("Network traffic"), totals = h("dl", "facts"), failure = failureLine();
  /** @type {(Usage & {readAt: number})[]} */
  let samples = [];

  /** How fast a total has grown, each second. @param {(usage: Usage) => number} total */
  const rate = (total) => samples.slice(1).map((sample, n) => ({
    at: sample.readAt, value: Math.max(0, (1000 * (total(sample) - total(samples[n]))) / Math.max(sample.readAt - samples[n].readAt, 1000)),
  }));

  function draw() {
    drawLine(cpu, rate((used) => used.cpu_seconds), sandbox.record.cpu, (cores) => String(Number(cores.toFixed(2))));
    drawLine(memory, samples.map((sample) => ({ at: sample.readAt, value: sample.rss_bytes })), sandbox.record.memory_mb * 2 ** 20, size);
    drawLine(network, rate((used) => used.bytes_in + used.bytes_out), 10_240, (bytes) => `${size(bytes)}/s`);
    const used = samples.at(-1);
    if (!used) return;
    setFacts(totals, [
      ["Running", span(used.running_seconds)], ["Paused", span(used.paused_seconds)], ["Hibernated", span(used.hibernated_seconds)], ["Stopped", span(used.stopped_seconds)],
      ["CPU time", `${used.cpu_seconds.toFixed(1)} s`], ["Network", `${size(used.bytes_in)} in, ${size(used.bytes_out)} out`], ["Stored now", size(used.stored_bytes)],
    ]);
  }
  poll(signal, 2000, async () => {
    const used = await call("GET", `${sandbox.path}/usage`);
    samples = [...samples.slice(1 - mostSamples), { ...used, readAt: now() }];
    draw();
  }, failure);
  tick(signal, draw);
  return [
    card("Since this page was opened", failure, h("div", "plots", ...[["CPU cores", cpu], ["Memory", memory], ["Network", network]].map(([title, plot]) => h("div", "", h("h3", "", title), plot)))),
    card("Over its life", totals),
  ];
}
