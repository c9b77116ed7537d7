import { RouseError } from "./errors.js";
import type { Socket } from "./sockets.js";

/** A TCP connection to a port of a sandbox. Iterating yields what the app sends, and leaving the loop leaves it open. */
export class Connection implements AsyncIterable<Uint8Array>, Disposable {
  readonly #socket: Socket;
  #appEnded = false;
  #inputEnded: Promise<void> | undefined;

  /** @internal */
  constructor(socket: Socket) {
    this.#socket = socket;
  }

  /** Resolves to the next bytes, or to undefined once the app has ended its stream. A cut is a DisconnectedError. */
  async receive(): Promise<Uint8Array | undefined> {
    while (!this.#appEnded) {
      const message = await this.#socket.receive();
      if (typeof message !== "object") this.#appEnded = true;
      else if (message.byteLength > 0) return new Uint8Array(message);
    }
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Uint8Array, void> {
    for (let data; (data = await this.receive()); ) yield data;
  }

  /** Resolves when all of data has left, so it waits while the app is not reading. Calls are sent in their order. */
  async send(data: string | Uint8Array): Promise<void> {
    if (this.#inputEnded) throw new RouseError("nothing can be sent after endInput");
    await this.#socket.deliver(typeof data === "string" ? new TextEncoder().encode(data) : data);
  }

  /** Ends the stream to the app, which can still answer. */
  endInput(): Promise<void> {
    return (this.#inputEnded ??= this.#socket.deliver(JSON.stringify({ type: "eof" })));
  }

  /** Also ends a loop that is waiting. */
  close(): void {
    this.#socket.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
