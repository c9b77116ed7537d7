// The templates that the workspace may use.
import { call, listAll, transfer, withQuery } from "../lib/api.js";
import { connection } from "../lib/connection.js";
import { button, card, enable, h } from "../lib/dom.js";
import { checkbox, field, form } from "../lib/forms.js";
import { liveTable } from "../lib/table.js";
import { moment, size } from "../lib/words.js";

/** @import { Page, Template } from "../../types.js" */

/** @type {Page} */
export async function templates(signal) {
  const { operator } = connection.workspace, progress = h("span", { className: "soft", role: "status" });
  /** @returns {Promise<Template[]>} */
  const read = () => listAll("/v1/templates");
  const { node, refresh } = liveTable(signal, read, {
    headings: ["Name", "For", "Entry point", "Added", "Actions"], empty: "There are no templates.", key: ({ name, workspace }) => `${name} ${workspace}`,
    cells: ({ name, workspace, entrypoint, created_at }) => [
      name, workspace || "all workspaces", h("code", "", entrypoint?.join(" ")), Date.parse(created_at) > 0 ? moment(created_at) : "",
      [
        h("a", { href: withQuery("/dashboard/new", { template: name }) }, "Create a sandbox"),
        enable(button("Remove", () => remove(name, workspace), { className: "error", ask: () => `Remove the template ${name}?` }), workspace || operator),
      ],
    ],
  });

  /** @param {string} name @param {string} workspace */
  async function remove(name, workspace) {
    const route = `/v1/templates/${name}`;
    if ((await call("GET", route)).workspace !== workspace) throw new Error("the workspace's own template of that name hides this one");
    await call("DELETE", route);
    refresh();
  }

  const add = form("Add the template", [
    field("Name", "name", { required: true }), field("Image", "image", { placeholder: "python:3.13-slim" }, "From a registry that the host may reach."),
    field("Or an archive", "archive", { type: "file" }, "From docker save, an OCI layout or a root filesystem, as a tar file."),
    operator && checkbox("For all workspaces", "shared"),
  ], async ({ name, image, shared }, own) => {
    const file = own.querySelector("input[type=file]");
    const archive = file instanceof HTMLInputElement ? file.files?.[0] : undefined;
    if (Boolean(image) === Boolean(archive)) throw new Error("Give either an image or an archive.");
    progress.textContent = "This can take minutes.";
    const route = withQuery(`/v1/templates/${encodeURIComponent(name)}`, { shared: String(Boolean(shared)) });
    await (archive
      ? transfer(route, archive, (bytes) => (progress.textContent = `${size(bytes)} of ${size(archive.size)} sent.`))
      : call("POST", "/v1/templates", { name, image, shared: Boolean(shared) }, { limit: 3_600_000 })
    ).finally(() => progress.replaceChildren());
    own.reset();
    refresh();
  });
  add.append(" ", progress);
  return [h("h1", "", "Templates"), card("Add a template", add), card("All templates", node)];
}
