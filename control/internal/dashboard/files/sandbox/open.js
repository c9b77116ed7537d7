// The page behind the link to a private port. It makes a share link for an hour, and follows it.
import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";

/** @type {import("../../types.js").Page} */
export async function openPreview(_, ref, port) {
  location.replace((await call("POST", `/v1/sandboxes/${encodeURIComponent(ref)}/preview-token`, { port: Number(port) })).url);
  return [h("h1", "", `Opening port ${port}`)];
}
