// One sandbox in the list. A row keeps its height, whatever happens to its sandbox.
import { drawTimeline } from "../lib/charts.js";
import { controlsView, previewLink } from "../lib/controls.js";
import { fill, h, setText } from "../lib/dom.js";
import { statusView, troubleOf } from "../lib/status.js";
import { addressOf, nameOf, pairs } from "../lib/words.js";

/** @import { Event } from "../../types.js" */
/** @import { Tracked } from "../lib/tracker.js" */

const mostPorts = 2;

/** @param {Tracked} sandbox */
export function rowView(sandbox) {
  const address = addressOf(sandbox.record.id);
  const name = h("a", { className: "name", href: address }), labels = h("div", "soft labels"), ports = h("div", "ports");
  const timeline = h("div", "timeline"), trouble = h("div", "trouble error");
  const status = statusView(sandbox), controls = controlsView(sandbox, ["Wake", "Pause", "Hibernate", "Stop"]);
  return {
    node: h("li", { id: sandbox.record.id }, h("div", "who", name, labels), status.node, h("div", "course", timeline, trouble), ports, controls.node),
    /** @param {Event[]} history @param {number} horizon */
    draw(history, horizon) {
      const { record } = sandbox, open = record.state === "deleted" ? [] : record.ports;
      setText(name, nameOf(record));
      setText(labels, (labels.title = [record.template, ...pairs(record.metadata)].join(" · ")));
      setText(trouble, (trouble.title = troubleOf(sandbox)));
      timeline.hidden = Boolean(trouble.title);
      fill(ports, open, () => [
        ...open.slice(0, mostPorts).map((port) => previewLink(record, port)),
        open.length > mostPorts && h("a", { href: `${address}/ports`, title: "All ports" }, `+${open.length - mostPorts}`),
      ]);
      status.draw();
      controls.draw();
      if (sandbox.inView) drawTimeline(timeline, record, history, horizon);
    },
  };
}
