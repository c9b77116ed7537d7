// A sandbox's deploys.
import { call } from "../lib/api.js";
import { button, card, enable, h } from "../lib/dom.js";
import { liveTable } from "../lib/table.js";
import { duration, moment, pairs } from "../lib/words.js";
import { wakeWarning } from "./waking.js";

/** @import { Release } from "../../types.js" */

/** @type {import("./page.js").Tab} */
export function releases(signal, sandbox) {
  /** The live one is first. @type {Release[]} */
  let all = [];
  const rollBack = enable(button("Roll back", () => call("POST", `${sandbox.path}/rollback`).finally(refresh), {
    ask: () => `Undo release ${all[0].number}, and go back to release ${all[1].number}?`,
  }), false);
  const { node, refresh } = liveTable(signal, async () => {
    all = (await call("GET", `${sandbox.path}/releases`)).releases;
    enable(rollBack, all.length > 1);
    return all;
  }, {
    headings: ["Release", "Deployed", "Service", "Ready after", "Labels"], empty: "It has had no deploy. The command “rouse deploy” makes one.", key: ({ number }) => number,
    cells: (release) => [
      [String(release.number), release === all[0] && h("strong", "", " live")], moment(release.created_at), release.service, duration(release.ready_ms), pairs(release.metadata).join(" · "),
    ],
  });
  return [card("Releases", wakeWarning(signal, sandbox, "A rollback"), h("div", "actions", rollBack), node)];
}
