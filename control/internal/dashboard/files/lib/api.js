// Calls the API. Every call has a time limit.
import { notify } from "./dom.js";
import { ownKey, signOut } from "./key.js";

const readLimit = 10_000, changeLimit = 300_000, stallLimit = 60_000;

export class Refusal extends Error {
  /** @param {number} status @param {{detail?: string, code?: string}} problem */
  constructor(status, problem) {
    super(problem.detail ?? `the server answered ${status}`);
    this.status = status;
    this.code = problem.code ?? "";
  }
}

let skew = 0;

/** The server's time, never behind it, so that no countdown is too long. */
export const now = () => Date.now() + skew;

/** @param {Response} response @param {number} sentAt */
function noteClock(response, sentAt) {
  const most = Date.parse(response.headers.get("Date") ?? "") + 1000 - sentAt;
  const isPrompt = Date.now() - sentAt < 1000;
  if (most < skew || (isPrompt && most > skew + 2000) || (skew === 0 && most)) skew = most;
}

/** @param {number} status @param {string} body @param {boolean} withOwnKey */
function refusal(status, body, withOwnKey) {
  if (status === 401 && withOwnKey && ownKey()) signOut("You were signed out, because your key has been revoked or is no longer valid.");
  return new Refusal(status, body.startsWith("{") ? JSON.parse(body) : {});
}

/** @param {string} method */
const silence = (method) => new Error(method === "GET" ? "Rouse does not answer" : "Rouse did not answer, so this may or may not have happened");

/**
 * @param {string} method @param {string} path @param {object} [body]
 * @param {{key?: string, limit?: number, signal?: AbortSignal}} [options] @returns {Promise<any>}
 */
export async function call(method, path, body, { key, limit = method === "GET" ? readLimit : changeLimit, signal } = {}) {
  const sentAt = Date.now();
  let response, text;
  try {
    response = await fetch(path, {
      // Without no-store, a browser makes equal calls from its tabs wait for each other.
      method, cache: "no-store", headers: { Authorization: `Bearer ${key ?? ownKey()}` }, body: body && JSON.stringify(body),
      signal: AbortSignal.any([AbortSignal.timeout(limit), ...(signal ? [signal] : [])]),
    });
    text = await response.text();
  } catch {
    throw silence(method);
  }
  noteClock(response, sentAt);
  if (!response.ok) throw refusal(response.status, text, !key);
  const warning = response.headers.get("Rouse-Warning");
  if (warning && method !== "GET") notify(`Done, but ${warning}.`);
  return text && JSON.parse(text);
}

/** @param {string} path @param {Record<string, string | number>} query */
export const withQuery = (path, query) => `${path}?${new URLSearchParams(Object.entries(query).filter(([, value]) => value !== "").map(([name, value]) => [name, String(value)]))}`;

/**
 * Reads a list of up to 2,000 items.
 * @param {string} path @param {Record<string, string>} [query] @returns {Promise<any[]>}
 */
export async function listAll(path, query = {}) {
  const items = [];
  for (let cursor = query.cursor ?? ""; ; ) {
    const page = await call("GET", withQuery(path, { ...query, limit: 500, cursor }));
    items.push(...page.items);
    if (!(cursor = page.next_cursor) || items.length >= 2000) return items;
  }
}

/**
 * Uploads a file or, without one, downloads one. It may take any time, but not stall.
 * @param {string} path @param {File | null} file @param {(bytes: number) => void} progressed @returns {Promise<Blob>}
 */
export function transfer(path, file, progressed) {
  const request = new XMLHttpRequest(), method = file ? "PUT" : "GET";
  return new Promise((resolve, reject) => {
    let stall = setTimeout(() => request.abort(), stallLimit);
    (file ? request.upload : request).onprogress = ({ loaded }) => {
      clearTimeout(stall);
      stall = setTimeout(() => request.abort(), loaded === file?.size ? changeLimit : stallLimit);
      progressed(loaded);
    };
    request.onloadend = async () => {
      clearTimeout(stall);
      if (request.status === 0) reject(silence(method));
      else if (request.status < 300) resolve(request.response);
      else reject(refusal(request.status, await request.response.text(), true));
    };
    request.open(method, path);
    request.setRequestHeader("Authorization", `Bearer ${ownKey()}`);
    request.responseType = "blob";
    request.send(file);
  });
}

/** A browser can give a WebSocket no header, so the key goes as a subprotocol. @param {string} path */
export function openSocket(path) {
  const key = btoa(ownKey() ?? "").replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  const socket = new WebSocket(location.origin.replace("http", "ws") + path, ["rouse", `rouse.bearer-base64url.${key}`]);
  socket.binaryType = "arraybuffer";
  return socket;
}
