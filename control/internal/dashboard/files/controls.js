// A sandbox's buttons and preview links.
import { call } from "./api.js";
import { element, notify } from "./dom.js";
import { reread } from "./store.js";
import { nameOf } from "./words.js";

/** @import { Sandbox } from "./api.js" */

/** @type {Record<string, string[]>} */
const actions = { running: ["Pause", "Hibernate", "Stop"], paused: ["Wake", "Hibernate", "Stop"], hibernated: ["Wake"], stopped: ["Wake"], failed: ["Wake"] };

/** @type {Record<string, string>} */
const losses = { Stop: "Its processes end, and its files stay.", Restart: "Its processes end, and its files stay.", Delete: "Its files go too, and so do its forks that are not promoted." };

/** @param {Sandbox} sandbox @param {boolean} all adds the rarer ones. */
export function buttons(sandbox, all) {
  const rarer = sandbox.state === "running" ? ["Restart", "Delete"] : ["Delete"];
  return [...(actions[sandbox.state] ?? []), ...(all ? rarer : [])].map((action) => {
    const button = element("button", action === "Delete" ? "error" : "", action);
    button.onclick = async () => {
      if (losses[action] && !confirm(`${action} ${nameOf(sandbox)}? ${losses[action]}`)) return;
      button.disabled = true;
      const path = `/v1/sandboxes/${sandbox.id}`;
      await (action === "Delete" ? call("DELETE", path) : call("POST", `${path}/${action.toLowerCase()}`)).catch((error) =>
        notify(`Could not ${action.toLowerCase()} ${nameOf(sandbox)}: ${error.message}`),
      );
      button.disabled = false;
      reread(sandbox.id);
    };
    return button;
  });
}

/** @param {Sandbox} sandbox */
export function links(sandbox) {
  return sandbox.ports.map(({ port, url, visibility }) => {
    const link = Object.assign(element("a", "", `:${port}`), { href: url, target: "_blank", rel: "noopener", title: `Open the ${visibility} preview` });
    if (visibility === "public") return link;
    link.onclick = async (click) => {
      click.preventDefault();
      // A browser allows a new tab only during the click. The app must get no handle on this one.
      const tab = window.open();
      if (tab) tab.opener = null;
      try {
        const shared = await call("POST", `/v1/sandboxes/${sandbox.id}/preview-token`, { port });
        tab?.location.replace(shared.url);
      } catch (error) {
        tab?.close();
        notify(`Could not open port ${port}: ${/** @type {Error} */ (error).message}`);
      }
    };
    return link;
  });
}
