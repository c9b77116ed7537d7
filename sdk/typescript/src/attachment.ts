import { DisconnectedError, InvalidError } from "./errors.js";
import type { Exit } from "./types.gen.js";

/** Some of a command's output. A terminal has only stdout. */
export interface Output {
  stream: "stdout" | "stderr";
  data: Uint8Array;
}

type Notice = { type: "offset"; offset: number } | { type: "error"; error: string } | ({ type: "exit" } & Exit);

/** Node's can stop reading, which a browser's cannot. */
type Socket = WebSocket & { pause?(): void; resume?(): void };

/** How many messages may wait for a loop before the process is held up. */
const backlog = 64;

/** A connection to a process. Iterating yields its output until it exits, and closing leaves it running. */
export class Attachment implements AsyncIterable<Output>, Disposable {
  /** How many bytes were no longer kept when their turn came. */
  missed = 0;
  exit: Exit | undefined;
  readonly #socket: Socket;
  readonly #queue: (string | ArrayBuffer)[] = [];
  #lost: DisconnectedError | undefined;
  #closed = false;
  #arrived = (): void => {};

  private constructor(
    socket: Socket,
    /** That of the next byte of output, from which another attachment can carry on. */
    public offset: number,
  ) {
    this.#socket = socket;
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.#arrived();
    socket.onerror = () => {}; // A close follows.
    socket.onmessage = ({ data }) => {
      if (!this.#closed && this.#queue.push(data) > backlog) socket.pause?.();
      this.#arrived();
    };
    socket.onclose = ({ code, reason }) => {
      this.#lost = new DisconnectedError(`the connection to the process has ended: ${reason || code}`);
      this.#arrived();
    };
  }

  /** @internal */
  static async open(url: string, secret: string, offset: number): Promise<Attachment> {
    const target = `ws${url.slice("http".length)}?offset=${offset}`;
    // A browser cannot give a WebSocket a header.
    const socket = globalThis.process?.versions?.node
      ? (new (await import("ws")).WebSocket(target, { headers: { Authorization: `Bearer ${secret}` } }) as unknown as Socket)
      : new WebSocket(target, ["rouse", `rouse.bearer.${secret}`]);
    const attachment = new Attachment(socket, offset);
    await attachment.#news();
    if (attachment.#lost && attachment.#queue.length === 0) throw attachment.#lost;
    return attachment;
  }

  #news(): Promise<void> {
    return new Promise((resolve) => (this.#arrived = resolve));
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Output, void> {
    while (!this.exit && !this.#closed) {
      const message = this.#queue.shift();
      if (message === undefined) {
        if (this.#lost) throw this.#lost;
        this.#socket.resume?.();
        await this.#news();
      } else if (typeof message === "string") {
        this.#take(JSON.parse(message));
      } else {
        const bytes = new Uint8Array(message);
        this.offset += bytes.length - 1;
        yield { stream: bytes[0] === 2 ? "stderr" : "stdout", data: bytes.subarray(1) };
      }
    }
  }

  #take(notice: Notice): void {
    if (notice.type === "error") throw new InvalidError({ status: 422, code: "INVALID_REQUEST", detail: notice.error });
    if (notice.type === "offset") {
      this.missed += Math.max(notice.offset - this.offset, 0);
      this.offset = notice.offset;
    } else if (notice.type === "exit") {
      this.exit = notice;
      this.close();
    }
  }

  /** Discards the rest of the output, and returns how the process ended. */
  async wait(): Promise<Exit> {
    for (const output = this[Symbol.asyncIterator](); !(await output.next()).done; );
    if (!this.exit) throw new DisconnectedError("the attachment was closed before the process ended");
    return this.exit;
  }

  write(input: string | Uint8Array): void {
    const data = typeof input === "string" ? new TextEncoder().encode(input) : input;
    for (let start = 0, part = 256 << 10; start < data.length; start += part) this.#send(data.subarray(start, start + part));
  }

  endInput(): void {
    this.#send(JSON.stringify({ type: "eof" }));
  }

  resize(cols: number, rows: number): void {
    this.#send(JSON.stringify({ type: "resize", cols, rows }));
  }

  /** Sends a signal such as INT. */
  signal(signal: string): void {
    this.#send(JSON.stringify({ type: "signal", signal }));
  }

  #send(message: string | Uint8Array): void {
    if (this.#lost) throw this.#lost;
    this.#socket.send(message);
  }

  /** Also ends a loop that is waiting. */
  close(): void {
    this.#closed = true;
    this.#socket.resume?.();
    this.#socket.close();
    this.#arrived();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
