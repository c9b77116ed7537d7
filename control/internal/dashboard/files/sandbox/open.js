// The page behind the link to a private port. It makes a share link for an hour, and follows it.
import { call } from "../lib/api.js";
import { button, h } from "../lib/dom.js";
import { ownMark } from "../lib/key.js";

/** @type {import("../../types.js").Page} */
export async function openPreview(_, ref, port) {
  const open = async () => location.replace((await call("POST", `/v1/sandboxes/${encodeURIComponent(ref)}/preview-token`, { port: Number(port) })).url);
  // Any site can link here, and must not get a browser into a private app unasked.
  if (location.hash === ownMark()) await open();
  return [h("h1", "", `Port ${port} of ${ref}`), h("p", "", "This preview is private. Opening it makes a share link for an hour, and wakes the sandbox."), button("Open it", open, { className: "primary" })];
}
