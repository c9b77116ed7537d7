// The list of sandboxes, newest first. The server searches and pages it.
import { call, now, withQuery } from "../lib/api.js";
import { drawWakes, newPlot, periodPicker } from "../lib/charts.js";
import { connection, poll, tick } from "../lib/connection.js";
import { button, enable, failureLine, fill, h, isAimedAt, messageOf, setText } from "../lib/dom.js";
import { changes, onEvent } from "../lib/events.js";
import { parameter } from "../lib/router.js";
import { rowsView } from "./rows.js";

/** @import { Page, Sandbox } from "../../types.js" */

const pageSize = 25;
const states = ["running", "paused", "hibernated", "stopped", "failed", "deleted"];

/** @type {Page} */
export async function list(signal) {
  const query = { search: parameter("search"), state: parameter("state") };
  /** The cursor of each page up to this one. */
  let cursors = [""], next = "";
  // Rows come and go only when a person asks, or while nobody is aiming at one. Until then the list is outdated.
  let asked = true, outdated = false, listedAt = 0, latestAt = 0, searchFailure = "", reading = new AbortController();
  const rows = rowsView(signal), failure = failureLine(), none = h("div", "empty"), plot = newPlot("The time that each wake took"), medians = h("ul", "legend");

  const readAgain = poll(signal, 1000, async () => {
    // A search may read every record, so only a person repeats one.
    const mayMove = () => !query.search && (rows.node.childElementCount === 0 || !isAimedAt(rows.node));
    if (!asked && !(outdated && mayMove())) return;
    const wasAsked = asked, since = now() - 2000, { signal: superseded } = (reading = new AbortController());
    const path = withQuery("/v1/sandboxes", { ...query, order: "newest", limit: pageSize, cursor: cursors[cursors.length - 1] });
    /** @type {{items: Sandbox[], next_cursor: string} | undefined} */
    const page = await call("GET", path, undefined, { signal: superseded, limit: 30_000 }).catch((error) => {
      if (superseded.aborted) return;
      if (query.search) [asked, outdated, searchFailure] = [false, true, `The search failed: ${messageOf(error)}. Show changes tries it again.`];
      else throw error;
    });
    if (!page || superseded.aborted || (!wasAsked && !mayMove())) return;
    [asked, outdated, listedAt, next] = [false, outdated && latestAt > since + 2000, since, page.next_cursor];
    rows.show(page.items, !wasAsked);
    draw();
  }, failure);

  /** @param {Partial<typeof query>} change @param {string[]} [pages] */
  function ask(change, pages = [""]) {
    [cursors, asked, next, searchFailure] = [pages, true, "", ""];
    history.replaceState(null, "", withQuery("/dashboard", Object.assign(query, change)).replace(/\?$/, ""));
    reading.abort();
    readAgain();
    draw();
  }

  onEvent(signal, (event) => {
    const matters = event.type === "state" && (query.state || event.from === "creating") && Date.parse(event.at) > listedAt;
    if (matters) [outdated, latestAt] = [true, now()];
  });
  connection.addEventListener("back", () => (outdated = true), { signal });

  const search = h("input", { type: "search", value: query.search, maxLength: 256, placeholder: "Name, ID or label", ariaLabel: "Search" });
  let typing = 0;
  search.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => signal.aborted || ask({ search: search.value.trim() }), 250);
  };
  const filters = states.map((state) => button(state, () => ask({ state: state === query.state ? "" : state }), { className: `dot ${state}` }));
  const update = button("Show changes", () => ask({}, cursors)), position = h("span", "soft");
  /** @param {string[]} pages */
  function turn(pages) {
    ask({}, pages);
    search.scrollIntoView();
  }
  const newer = button("Newer", () => turn(cursors.slice(0, -1))), older = button("Older", () => turn([...cursors, next]));
  const pager = h("div", "pager", newer, position, older);

  function draw() {
    const isEmpty = listedAt > 0 && !asked && rows.node.childElementCount === 0, isFiltered = Boolean(query.search || query.state || cursors.length > 1);
    filters.forEach((filter, n) => {
      setText(filter, [connection.workspace.sandboxes[states[n]]?.toLocaleString("en"), states[n]].join("\n"));
      filter.ariaPressed = String(states[n] === query.state);
    });
    rows.node.hidden = Boolean(searchFailure);
    fill(none, [isEmpty, isFiltered, searchFailure], () => (searchFailure ? [searchFailure] : !isEmpty ? [] : isFiltered ? ["No sandbox matches."] : [
      h("p", "", "There are no sandboxes yet."), h("a", { className: "primary", href: "/dashboard/new" }, "Create the first one"),
    ]));
    update.style.visibility = outdated && !asked ? "visible" : "hidden";
    rows.node.ariaBusy = String(asked);
    pager.hidden = cursors.length === 1 && !next;
    setText(position, `Page ${cursors.length}`);
    enable(newer, cursors.length > 1);
    enable(older, next);
    rows.draw();
    drawWakes(plot, medians, changes, rows.name);
  }
  tick(signal, draw);

  return [
    h("div", "bar", h("h1", "", "Sandboxes"), h("a", { className: "primary", href: "/dashboard/new" }, "New sandbox")),
    h("section", "card wakes", h("div", "bar", h("h2", "", "Wake times"), medians, periodPicker(draw)), plot),
    h("section", { className: "card", ariaLabel: "List" },
      h("div", "filters", h("div", { id: "states", role: "group", ariaLabel: "Filter by state" }, ...filters), update, search),
      rows.node, none, failure, pager),
  ];
}
