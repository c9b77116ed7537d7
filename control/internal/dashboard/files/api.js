// Calls the API with the key that this tab has.

/** @typedef {import("../../../../sdk/typescript/src/types.gen.js").SandboxInfo} Sandbox */
/** @typedef {import("../../../../sdk/typescript/src/types.gen.js").Lifecycle} Lifecycle */
/** @typedef {import("../../../../sdk/typescript/src/types.gen.js").Event} Event */

const keyName = "rouse-key";

export class Refusal extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const signedIn = () => sessionStorage.getItem(keyName) !== null;

/** @param {string} key */
export async function signIn(key) {
  if (!/^[!-~]+$/.test(key)) throw new Error("A key has no spaces, and only ASCII characters.");
  await send("GET", "/v1/sandboxes?limit=1", undefined, key);
  sessionStorage.setItem(keyName, key);
}

export function signOut() {
  sessionStorage.removeItem(keyName);
  location.reload();
}

/** @param {string} method @param {string} path @param {object} [body] @param {string} [newKey] */
async function send(method, path, body, newKey) {
  const headers = { Authorization: `Bearer ${newKey ?? sessionStorage.getItem(keyName)}` };
  const response = await fetch(path, { method, headers, body: body && JSON.stringify(body) });
  if (response.ok) return response;
  if (response.status === 401 && !newKey) signOut();
  const problem = await response.json().catch(() => ({}));
  throw new Refusal(response.status, problem.detail ?? `the server answered ${response.status}`);
}

/** @param {string} method @param {string} path @param {object} [body] @returns {Promise<any>} */
export async function call(method, path, body) {
  const response = await send(method, path, body);
  return response.status === 204 ? undefined : response.json();
}

/** @param {string} path @param {number} most @returns {Promise<{items: any[], more: boolean}>} */
export async function list(path, most) {
  const items = [];
  let cursor = "";
  do {
    const page = await call("GET", `${path}?limit=500&cursor=${encodeURIComponent(cursor)}`);
    items.push(...page.items);
    cursor = page.next_cursor;
  } while (cursor && items.length < most);
  return { items, more: Boolean(cursor) };
}

/**
 * Passes on the workspace's events until the connection ends. EventSource cannot send a key.
 * @param {string} cursor @param {(events: Event[]) => void} take
 */
export async function followEvents(cursor, take) {
  const { body } = await send("GET", `/v1/events?follow=true&cursor=${cursor}`);
  const reader = /** @type {NonNullable<typeof body>} */ (body).pipeThrough(new TextDecoderStream()).getReader();
  take([]);
  for (let rest = "", part; !(part = await reader.read()).done; ) {
    const blocks = (rest + part.value).split("\n\n");
    rest = blocks.pop() ?? "";
    take(blocks.filter((block) => block.startsWith("id: ")).map((block) => JSON.parse(block.slice(block.indexOf("\ndata: ") + "\ndata: ".length))));
  }
}
