// Tables that stay up to date, and hold still under the pointer.
import { poll } from "./connection.js";
import { failureLine, fill, h } from "./dom.js";

/** @import { Child } from "../../types.js" */

/**
 * @template Item
 * @typedef {{headings: string[], empty: string, key: (item: Item) => unknown, cells: (item: Item) => (Child | Child[])[]}} Columns
 */

/** Whether the pointer is on a table with controls, or on a control that its rows would push along. @param {Element} grid */
const wouldMoveTarget = (grid) =>
  matchMedia("(hover: hover)").matches && (grid.matches(":has(a, button):hover") || Boolean(grid.closest(".card")?.matches(":has(~ .card :is(a, button, input):hover)")));

/** @template Item @param {Columns<Item>} columns */
export function table({ headings, empty, key, cells }) {
  const body = h("tbody"), none = h("p", { className: "empty", hidden: true }, empty);
  const grid = h("table", { hidden: true }, h("thead", "", h("tr", "", ...headings.map((heading) => h("th", { scope: "col", className: `for-${heading.toLowerCase()}` }, heading)))), body);
  /** @type {Map<unknown, HTMLTableRowElement>} */
  let rows = new Map();
  const heldBack = h("div", "soft held-back", "New rows are waiting until the pointer has left the table.");
  return {
    node: h("div", "", grid, none, heldBack),
    /** @param {Item[]} items @param {boolean} asked lets rows come and go even under the pointer. */
    show(items, asked) {
      const holds = !asked && wouldMoveTarget(grid);
      for (const row of rows.values()) {
        row.style.height = holds ? `${row.getBoundingClientRect().height}px` : "";
        row.classList.toggle("held", holds);
      }
      const next = new Map(items.map((item) => {
        const row = rows.get(key(item)) ?? h("tr", "", ...headings.map(() => h("td")));
        cells(item).forEach((cell, n) => {
          const fresh = h("div", "", ...[cell].flat());
          row.cells[n].dataset.heading = headings[n];
          fill(row.cells[n], fresh.innerHTML, () => [fresh]);
        });
        return [key(item), row];
      }));
      heldBack.style.visibility = holds && [...next.keys()].some((id) => !rows.has(id)) ? "visible" : "hidden";
      if (holds) return rows.forEach((row, id) => (row.inert = !next.has(id)));
      rows.forEach((row, id) => next.has(id) || row.remove());
      [...next.values()].forEach((row, n) => {
        row.inert = false;
        if (body.rows[n] !== row) body.insertBefore(row, body.rows[n] ?? null);
      });
      rows = next;
      grid.hidden = items.length === 0;
      none.hidden = items.length > 0;
    },
  };
}

/**
 * A table of what read returns. Call refresh after a change.
 * @template Item @param {AbortSignal} signal @param {() => Promise<Item[]>} read @param {Columns<Item>} columns
 * @returns {{node: HTMLElement, refresh: () => void}}
 */
export function liveTable(signal, read, columns) {
  const { node, show } = table(columns), failure = failureLine();
  let asked = true;
  const again = poll(signal, 2000, async () => {
    const wasAsked = asked;
    asked = false;
    show(await read(), wasAsked);
  }, failure);
  node.append(failure);
  return {
    node,
    refresh() {
      asked = true;
      again();
    },
  };
}
