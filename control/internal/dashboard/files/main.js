// Signs in, and shows the page of the address.
import { hosts } from "./admin/hosts.js";
import { keys } from "./admin/keys.js";
import { quotas } from "./admin/quotas.js";
import { templates } from "./admin/templates.js";
import { connection, watchConnection } from "./lib/connection.js";
import { byId, fill, h } from "./lib/dom.js";
import { followWorkspace } from "./lib/events.js";
import { findKey, signOut } from "./lib/key.js";
import { route } from "./lib/router.js";
import { create } from "./list/create.js";
import { list } from "./list/list.js";
import { openPreview } from "./sandbox/open.js";
import { sandboxPage } from "./sandbox/page.js";
import { signInPage } from "./sign-in.js";

function drawHeader() {
  const { name, operator } = connection.workspace;
  const sections = ["Templates", "Quotas", ...(operator ? ["Keys", "Hosts"] : [])].map((label) => [label, `/dashboard/${label.toLowerCase()}`]);
  const here = sections.find(([, href]) => location.pathname.startsWith(href))?.[0] ?? "Sandboxes";
  fill(byId("workspace"), name, () => ["Workspace ", h("strong", "", name)]);
  fill(byId("sections"), [operator, here], () =>
    [["Sandboxes", "/dashboard"], ...sections, ["API", "/v1/docs"]].map(([label, href]) => h("a", { href, ariaCurrent: label === here ? "page" : null }, label)),
  );
}

const form = setTimeout(() => byId("page").replaceChildren(signInPage()), 250); // Another tab may have a key.
await findKey();
clearTimeout(form);
byId("page").replaceChildren();
Object.assign(byId("sign-out"), { hidden: false, onclick: () => signOut("") });
await watchConnection();
followWorkspace();
route(drawHeader, [
  [/^$/, list],
  [/^new$/, create],
  [/^sandboxes\/([^/]+)\/open\/(\d+)$/, openPreview],
  [/^sandboxes\/([^/]+)\/?(\w*)$/, sandboxPage],
  [/^templates$/, templates],
  [/^quotas$/, quotas],
  [/^keys$/, keys],
  [/^hosts$/, hosts],
]);
