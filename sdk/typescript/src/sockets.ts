import { DisconnectedError, refusal } from "./errors.js";

/** Node's can stop reading and tell when a message has left, which a browser's cannot. */
type Native = WebSocket & { pause?(): void; resume?(): void; send(message: string | Uint8Array, sent?: () => void): void };

/** How many messages may wait for a reader before the sender is held up. */
const backlog = 64;

/** A WebSocket whose messages are read one at a time. */
export class Socket {
  readonly #native: Native;
  readonly #queue: (string | ArrayBuffer)[] = [];
  readonly #waiting: (() => void)[] = [];
  #lost: Error | undefined;
  #closed = false;

  private constructor(native: Native, peer: string) {
    this.#native = native;
    native.binaryType = "arraybuffer";
    native.onopen = () => this.#notify();
    native.onerror = () => {}; // A close follows.
    native.onmessage = ({ data }) => {
      if (!this.#closed && this.#queue.push(data) > backlog) native.pause?.();
      this.#notify();
    };
    native.onclose = ({ code, reason }) => {
      this.#lost ??= new DisconnectedError(`the connection to ${peer} has ended: ${reason || code}`);
      this.#notify();
    };
  }

  /** peer names the far end in errors. A browser is not told why a handshake is refused. */
  static async open(url: string, secret: string, peer: string): Promise<Socket> {
    const target = "ws" + url.slice("http".length);
    let socket: Socket;
    if (globalThis.process?.versions?.node) {
      const native = new (await import("ws")).WebSocket(target, { headers: { Authorization: `Bearer ${secret}` } });
      socket = new Socket(native as unknown as Native, peer);
      native.on("unexpected-response", async (_, response) => {
        const problem = await (await import("node:stream/consumers")).json(response).catch(() => null);
        socket.#lost = refusal(problem as object | null, response.statusCode, Number(response.headers["retry-after"]) || 0);
        native.terminate();
        socket.#notify();
      });
    } else {
      // A browser cannot give a WebSocket a header.
      socket = new Socket(new WebSocket(target, ["rouse", `rouse.bearer.${secret}`]), peer);
    }
    await socket.#news();
    if (socket.#lost && socket.#queue.length === 0) throw socket.#lost;
    return socket;
  }

  #news(): Promise<void> {
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  #notify(): void {
    for (const resolve of this.#waiting.splice(0)) resolve();
  }

  /** Resolves to the next message, or to undefined once this side has closed. It rejects if the other side has. */
  async receive(): Promise<string | ArrayBuffer | undefined> {
    while (!this.#closed) {
      if (this.#queue.length > 0) return this.#queue.shift();
      if (this.#lost) throw this.#lost;
      this.#native.resume?.();
      await this.#news();
    }
  }

  /** Queues a message. */
  send(message: string | Uint8Array): void {
    if (this.#lost) throw this.#lost;
    this.#native.send(message);
  }

  /** Queues a message at once, and resolves when it has left. */
  async deliver(message: string | Uint8Array): Promise<void> {
    const native = this.#native;
    let failed = native.readyState !== native.OPEN;
    if (!failed && native.pause) {
      failed = await new Promise((resolve) => native.send(message, (error?: unknown) => resolve(Boolean(error))));
    } else if (!failed) {
      native.send(message);
      while (native.bufferedAmount > 0 && !this.#lost) await new Promise((resolve) => setTimeout(resolve, 5));
      failed = native.bufferedAmount > 0;
    }
    if (failed) throw this.#lost ?? new DisconnectedError("the connection has ended");
  }

  /** Also ends a receive that is waiting. */
  close(): void {
    this.#closed = true;
    this.#native.resume?.();
    this.#native.close();
    this.#notify();
  }
}
