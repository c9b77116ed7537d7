// Shows the page of the address, and follows the dashboard's own links without loading it again.
import { connection } from "./connection.js";
import { byId, h, messageOf } from "./dom.js";
import { Refusal } from "./api.js";

/** @import { Child, Page } from "../../types.js" */

let show = async () => {};

/** @param {string} address */
export function go(address) {
  history.pushState(null, "", address);
  void show();
}

/** @param {string} name */
export const parameter = (name) => new URLSearchParams(location.search).get(name) ?? "";

/** @param {() => void} drawHeader @param {[RegExp, Page][]} routes match the path after /dashboard/. */
export function route(drawHeader, routes) {
  let current = new AbortController();
  show = async () => {
    current.abort();
    const { signal } = (current = new AbortController());
    const path = location.pathname.replace(/^\/dashboard\/?|\/$/g, "");
    const [pattern, page] = routes.find(([pattern]) => pattern.test(path)) ?? [/^/, async () => [h("h1", "", "There is no such page")]];
    drawHeader();
    /** @type {Child[]} */
    let content;
    const slow = setTimeout(() => signal.aborted || byId("page").replaceChildren(h("p", "empty", "Loading…")), 300);
    try {
      content = await page(signal, ...(pattern.exec(path) ?? []).slice(1).map(decodeURIComponent));
    } catch (error) {
      const mayPass = !(error instanceof Refusal) || error.status >= 500;
      content = [h("h1", "", "This page could not be read"), h("p", "error", `${messageOf(error)}.`), mayPass && h("p", "", "It is being tried again.")];
      if (mayPass) setTimeout(() => signal.aborted || show(), 2000);
    }
    clearTimeout(slow);
    if (signal.aborted) return;
    byId("page").replaceChildren(...content.filter((child) => child !== false && child !== undefined));
    document.title = `${byId("page").querySelector("h1")?.textContent} · ${connection.workspace.name} · Rouse`;
    // The keyboard goes on from the tab that was chosen, or else from the top of the new page.
    (/** @type {HTMLElement | null} */ (byId("page").querySelector(".tabs [aria-current]")) ?? byId("page")).focus({ preventScroll: true });
  };
  addEventListener("popstate", show);
  addEventListener("click", (click) => {
    const link = click.target instanceof Element && click.target.closest("a");
    if (!link || link.target || !link.href.startsWith(`${location.origin}/dashboard`) || click.ctrlKey || click.metaKey || click.shiftKey || click.altKey) return;
    click.preventDefault();
    scrollTo(0, 0);
    go(link.href);
  });
  void show();
}
