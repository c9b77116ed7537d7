import { DisconnectedError, NotFoundError, UnavailableError, disconnectedUnless, refusal } from "./errors.js";
import { type HTTP, type Query, sleep } from "./http.js";
import type { Event } from "./types.gen.js";

/** An iterator over a connection that is already open. Leaving a loop over it, or `using`, closes it. */
export class Stream<T> implements AsyncIterable<T>, Disposable {
  readonly #items: AsyncIterable<T>;
  readonly #open: AbortController;

  /** @internal */
  constructor(items: AsyncIterable<T>, open: AbortController) {
    this.#items = items;
    this.#open = open;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<T, void> {
    try {
      yield* this.#items;
    } catch (error) {
      if (!this.#open.signal.aborted) throw error;
    } finally {
      this.close();
    }
  }

  /** Also ends a loop that is waiting. */
  close(): void {
    this.#open.abort();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}

/** Yields each server-sent event's name and data, as Rouse writes them. */
export async function* messages<T>(response: Response, signal?: AbortSignal): AsyncGenerator<[string, T], void> {
  const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let name = "", rest = ""; ; ) {
      const { done, value } = await reader.read().catch(disconnectedUnless(signal));
      if (done) return;
      const lines = (rest + value).split("\n");
      rest = lines.pop()!;
      for (const line of lines) {
        if (line.startsWith("event: ")) name = line.slice("event: ".length).trim();
        if (!line.startsWith("data: ")) continue;
        const data = JSON.parse(line.slice("data: ".length));
        if (name === "error") throw refusal(data);
        yield [name, data];
        signal?.throwIfAborted();
      }
    }
  } finally {
    await reader.cancel().catch(() => {}); // It rejects only with the error that is on its way.
  }
}

/** Opens a stream of the events that have one name. */
export async function openStream<T>(http: HTTP, path: string, query: Query, wanted: string, amend = (item: T): T => item): Promise<Stream<T>> {
  const open = new AbortController();
  const response = await http.send("GET", path, { query, signal: open.signal });
  async function* items(): AsyncGenerator<T, void> {
    for await (const [name, data] of messages<T>(response)) if (name === wanted) yield amend(data);
  }
  return new Stream(items(), open);
}

export async function followEvents(http: HTTP, path: string, cursor: string | undefined, last: (event: Event) => boolean): Promise<Stream<Event>> {
  const open = new AbortController();
  const connect = (): Promise<Response> => http.send("GET", path, { query: { follow: true, cursor }, signal: open.signal });
  function unlessDeleted(error: unknown): undefined {
    if (!(error instanceof NotFoundError)) throw error;
  }
  async function* events(response?: Response): AsyncGenerator<Event, void> {
    for (; response; response = await sleep(250).then(connect).catch(unlessDeleted)) {
      cursor = response.headers.get("Last-Event-ID") ?? cursor;
      try {
        for await (const [, event] of messages<Event>(response)) {
          yield event;
          if (last(event)) return;
          cursor = event.id;
        }
      } catch (error) {
        if (open.signal.aborted || !(error instanceof DisconnectedError || error instanceof UnavailableError)) throw error;
      }
    }
  }
  return new Stream(events(await connect()), open);
}
