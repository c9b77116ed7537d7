// A sandbox's files. Only a person's action reads them, because that wakes it.
import { Refusal, call, transfer } from "../lib/api.js";
import { button, card, enable, h, setText } from "../lib/dom.js";
import { field, form, setValues } from "../lib/forms.js";
import { table } from "../lib/table.js";
import { count, moment, size } from "../lib/words.js";
import { wake, wakeWarning } from "./waking.js";

/** @import { FileEntry, Folder } from "../../types.js" */

/** A name is any bytes, so paths are kept as a query has them. @param {string} text @param {string} [base64] */
const encoded = (text, base64) => (base64 ? [...atob(base64)].map((byte) => `%${byte.charCodeAt(0).toString(16).padStart(2, "0")}`).join("") : encodeURIComponent(text));

/** @type {import("./page.js").Tab} */
export function files(signal, sandbox) {
  const route = `${sandbox.path}/fs`, state = h("p", { className: "soft", role: "status" });
  let folder = "", shownAs = "", cursor = "";
  /** @type {(FileEntry & {at: string})[]} */
  let entries = [];

  /** @param {string} path @param {string} [after] */
  async function open(path, after = "") {
    await wake(sandbox);
    /** @type {Folder} */
    const page = await call("GET", `${route}/dir?limit=200&path=${path}&cursor=${encodeURIComponent(after)}`, undefined, { limit: 60_000 });
    [folder, shownAs, cursor] = [encoded(page.path, page.path_base64), page.path, page.next_cursor ?? ""];
    entries = [...(after ? entries : []), ...page.entries.map((entry) => ({ ...entry, at: `${folder}/${encoded(entry.name, entry.name_base64)}` }))];
    const hadFocus = listing.node.contains(document.activeElement);
    listing.show(entries, true);
    setValues(address, { path: page.path });
    setText(state, `${count(entries.length, "entry", "entries")} as of ${moment(Date.now())}.`);
    tools.hidden = false;
    more.hidden = !cursor;
    enable(up, page.path !== "/");
    if (hadFocus && !listing.node.contains(document.activeElement)) up.focus();
  }

  /** @param {string} name @param {string} path @param {File | null} file */
  async function move(name, path, file) {
    await wake(sandbox);
    const verb = file ? "Uploading" : "Downloading";
    try {
      return await transfer(`${route}?path=${path}`, file, (bytes) => setText(state, `${verb} ${name}: ${size(bytes)}${file ? ` of ${size(file.size)}` : ""}`));
    } finally {
      setText(state, "");
    }
  }

  /** @param {typeof entries[number]} entry */
  async function download(entry) {
    const href = URL.createObjectURL(await move(entry.name, entry.at, null));
    h("a", { href, download: entry.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  const picker = h("input", { type: "file", multiple: true, hidden: true });
  async function upload() {
    const into = folder;
    await new Promise((chosen) => Object.assign(picker, { value: "", onchange: chosen, oncancel: chosen }).click());
    if (!picker.files?.length) return;
    await wake(sandbox);
    for (const file of picker.files) {
      const path = `${into}/${encoded(file.name)}`;
      const exists = await call("GET", `${route}/stat?path=${path}`).catch((error) => {
        if (!(error instanceof Refusal && error.code === "FILE_NOT_FOUND")) throw error;
      });
      if (!exists || confirm(`Replace ${file.name}?`)) await move(file.name, path, file);
    }
    await open(folder);
  }

  async function makeFolder() {
    const name = prompt("The new folder's name")?.trim();
    if (!name) return;
    await wake(sandbox);
    await call("POST", `${route}/dir?path=${folder}/${encoded(name)}`);
    await open(folder);
  }

  /** @param {typeof entries[number]} entry */
  async function remove(entry) {
    await wake(sandbox);
    await call("DELETE", `${route}?recursive=true&path=${entry.at}`);
    await open(folder);
  }

  const listing = table({
    headings: ["Name", "Size", "Changed", "Actions"], empty: "This folder is empty.",
    key: (/** @type {typeof entries[number]} */ entry) => entry.at,
    cells(entry) {
      const isFolder = entry.is_dir || entry.target_is_dir;
      return [
        [isFolder ? button(`${entry.name}/`, () => open(entry.at), { className: "link" }) : h("bdi", "", entry.name), entry.link && h("span", "soft", ` → ${entry.link}`)],
        isFolder ? "" : size(entry.size), moment(entry.mtime * 1000),
        [!isFolder && button("Download", () => download(entry)), button("Delete", () => remove(entry), { className: "error", ask: () => `Delete ${entry.name}${entry.is_dir ? " and all that is in it" : ""}?` })],
      ];
    },
  });
  const address = form("Show files", [field("Folder", "path", { value: "/", required: true })], ({ path }) => open(path === shownAs ? folder : encoded(path)));
  address.className = "inline";
  const up = button("Up", () => open(`${folder}/..`)), more = Object.assign(button("Show more", () => open(folder, cursor)), { hidden: true });
  const tools = h("div", { className: "actions", hidden: true }, up, button("Upload", upload), button("New folder", makeFolder), picker, state);
  return [card("Files", wakeWarning(signal, sandbox, "Reading or changing its files"), address, tools, listing.node, more)];
}
