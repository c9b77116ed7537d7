import { DisconnectedError, InvalidError } from "./errors.js";
import type { Output } from "./output.js";
import { Socket } from "./sockets.js";
import type { Exit } from "./types.gen.js";

type Notice = { type: "offset"; offset: number } | { type: "error"; error: string } | ({ type: "exit" } & Exit);

/** A connection to a process. Iterating yields its output until it exits, and closing leaves it running. */
export class Attachment implements AsyncIterable<Output>, Disposable {
  /** How many bytes were no longer kept when their turn came. */
  missed = 0;
  exit: Exit | undefined;
  readonly #socket: Socket;

  private constructor(
    socket: Socket,
    /** That of the next byte of output, from which another attachment can carry on. */
    public offset: number,
  ) {
    this.#socket = socket;
  }

  /** @internal */
  static async open(url: string, secret: string, offset: number): Promise<Attachment> {
    return new Attachment(await Socket.open(`${url}?offset=${offset}`, secret, "the process"), offset);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Output, void> {
    for (let message; (message = await this.#socket.receive()) !== undefined; ) {
      if (typeof message === "string") {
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
    for (let start = 0, part = 256 << 10; start < data.length; start += part) this.#socket.send(data.subarray(start, start + part));
  }

  endInput(): void {
    this.#socket.send(JSON.stringify({ type: "eof" }));
  }

  resize(cols: number, rows: number): void {
    this.#socket.send(JSON.stringify({ type: "resize", cols, rows }));
  }

  /** Sends a signal such as INT. */
  signal(signal: string): void {
    this.#socket.send(JSON.stringify({ type: "signal", signal }));
  }

  /** Also ends a loop that is waiting. */
  close(): void {
    this.#socket.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
