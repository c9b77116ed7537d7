import { APIError, DisconnectedError, disconnected, disconnectedUnless, refusal } from "./errors.js";
import { inQuery } from "./names.js";
import { Socket } from "./sockets.js";

export type Query = Record<string, string | number | boolean | string[] | undefined>;
export type Secret = string | (() => string | Promise<string>);

/** One request, however often it is sent. */
export interface Call {
  json?: object;
  query?: Query;
  upload?: BodyInit;
  /** The media type to ask for, on a route that can answer with more than one. */
  accept?: string;
  /** It takes an idempotency key. */
  creates?: boolean;
  /** A repeat changes nothing. */
  harmless?: boolean;
  signal?: AbortSignal | undefined;
}

/** Keeps text within one part of a path. An empty part, or dots, would lead to another route. */
export const segment = (text: string): string => "/" + encodeURIComponent(/^\.*$/.test(text) ? " " + text : text);

/** Resolves after a time, or as soon as signal aborts. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(end, ms);
    signal?.addEventListener("abort", end);
    function end(): void {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    }
  });
}

/** Node cancels the unread body of a response that it collects, and the body then reads as empty. So each body keeps its response. */
const responses = new WeakMap<ReadableStream, Response>();

/** Sends requests, and repeats those that are safe to repeat. */
export class HTTP {
  #token: Promise<string> | undefined;
  /** It tells a server that is restarting, which is worth waiting for, from a wrong URL. */
  #reached = false;
  readonly #secret: Secret;

  constructor(
    readonly url: string,
    secret: Secret,
    readonly retryForMs: number,
  ) {
    this.#secret = secret;
  }

  credential(): Promise<string> {
    const secret = this.#secret;
    if (typeof secret === "string") return Promise.resolve(secret);
    return (this.#token ??= Promise.resolve()
      .then(secret)
      .catch((error: unknown) => {
        this.#token = undefined;
        throw error;
      }));
  }

  /** Returns a successful response, whose body is still to be read. */
  async send(method: string, path: string, call: Call = {}): Promise<Response> {
    const headers = new Headers(call.json && { "Content-Type": "application/json" });
    if (call.accept) headers.set("Accept", call.accept);
    // Unlike randomUUID, this also exists in a page that is not served over HTTPS.
    if (call.creates) headers.set("Idempotency-Key", crypto.getRandomValues(new Uint32Array(4)).join("-"));
    return this.#withRetries(method === "GET" || call.creates || call.harmless || false, call, (secret) => {
      headers.set("Authorization", `Bearer ${secret}`);
      return this.#sendOnce(method, path, call, headers);
    });
  }

  /** Opens a WebSocket. peer names its far end in errors. */
  openSocket(path: string, peer: string): Promise<Socket> {
    return this.#withRetries(false, {}, (secret) => Socket.open(this.url + path, secret, peer));
  }

  async #withRetries<T>(repeatable: boolean, call: Call, attempt: (secret: string) => Promise<T>): Promise<T> {
    let renewed = false;
    let giveUp: number | undefined;
    for (let pause = 250; ; pause = Math.min(2 * pause, 4000)) {
      const credential = this.credential();
      const secret = await credential;
      try {
        return await attempt(secret);
      } catch (error) {
        call.signal?.throwIfAborted();
        if (call.upload instanceof ReadableStream) throw error;
        if (error instanceof APIError && error.code === "TOKEN_VOID" && typeof this.#secret !== "string" && !renewed) {
          renewed = true;
          if (this.#token === credential) this.#token = undefined;
          continue;
        }
        if (error instanceof APIError) pause = error.retryAfter * 1000 || pause;
        giveUp ??= Date.now() + this.retryForMs;
        if (!this.#mayRepeat(repeatable, error, pause) || Date.now() + pause > giveUp) throw error;
      }
      await sleep(pause, call.signal);
    }
  }

  #mayRepeat(repeatable: boolean, error: unknown, pause: number): boolean {
    if (error instanceof APIError && error.code === "PORT_NOT_LISTENING") return false; // The server has already waited for the port.
    // A 502 to 504 with no code is a load balancer's, and says nothing of what became of the request.
    if (error instanceof APIError) return error.retryable || (repeatable && !error.code && [502, 503, 504].includes(error.status));
    if (!(error instanceof DisconnectedError)) return false;
    if ((error.cause as { code?: string } | undefined)?.code === "ECONNREFUSED") return this.#reached;
    return repeatable && (this.#reached || pause <= 1000);
  }

  async #sendOnce(method: string, path: string, call: Call, headers: Headers): Promise<Response> {
    const url = new URL(this.url + path);
    url.search = Object.entries(call.query ?? {})
      .flatMap(([name, values]) => [values ?? []].flat().map((value) => `${name}=${inQuery(String(value))}`))
      .join("&");
    const body = call.json ? JSON.stringify(call.json) : (call.upload ?? null);
    // With any other redirect and window, fetch keeps a copy of the whole upload.
    const init = { method, headers, body, signal: call.signal ?? null, redirect: "error", window: null, duplex: "half" } as const;
    const response = await fetch(url, init).catch(disconnected);
    this.#reached = true;
    if (response.headers.has("Rouse-Warning")) console.warn("rouse: %s", response.headers.get("Rouse-Warning"));
    if (response.ok) return response;
    throw refusal(await response.json().catch(() => null), response.status, Number(response.headers.get("Retry-After")) || 0);
  }

  async ask<T>(method: string, path: string, call: Call = {}): Promise<T> {
    return (await this.send(method, path, call)).json().catch(disconnectedUnless(call.signal));
  }

  async tell(method: string, path: string, call: Call = {}): Promise<void> {
    await (await this.send(method, path, call)).arrayBuffer().catch(disconnectedUnless(call.signal));
  }

  /** Returns a body that may be read at any later time. */
  async download(path: string, query: Query = {}): Promise<ReadableStream<Uint8Array>> {
    const response = await this.send("GET", path, { query });
    responses.set(response.body!, response);
    return response.body!;
  }

  /** Fetches a page of a list only when its first item is wanted. */
  async *pages<T>(path: string, query: Query = {}): AsyncGenerator<T, void> {
    for (;;) {
      const page = await this.ask<{ items?: T[]; entries?: T[]; next_cursor: string | null }>("GET", path, { query });
      yield* page.items ?? page.entries ?? [];
      if (!page.next_cursor) return;
      query = { ...query, cursor: page.next_cursor };
    }
  }
}
