import { DisconnectedError } from "./errors.js";
import { type HTTP, segment } from "./http.js";
import { type Output, outputOf } from "./output.js";
import { messages } from "./streams.js";
import type { ChunkEvent, CodeContext, CodeContextRequest, CodeError, CodeExecution, CodeResult, CodeRun } from "./types.gen.js";

export interface CodeOptions extends Omit<CodeRun, "code"> {
  /** Aborting interrupts the code. */
  signal?: AbortSignal;
}

/** Runs Python or JavaScript in contexts, which keep their variables across calls, hibernation and forks. */
export class Code {
  readonly #http: HTTP;
  readonly #path: string;

  /** @internal */
  constructor(http: HTTP, path: string) {
    this.#http = http;
    this.#path = path + "/code";
  }

  /** Runs code to its end. An exception in the code throws nothing, and is the execution's error. Node's fetch waits 5 minutes. */
  run(code: string, { signal, ...options }: CodeOptions = {}): Promise<CodeExecution> {
    return this.#http.ask("POST", this.#path, { json: { ...options, code }, signal });
  }

  /** Passes on the code's output and results as they come, and resolves to its exception if it has one. */
  async stream(
    code: string,
    onOutput: (output: Output) => unknown,
    { signal, onResult, ...options }: CodeOptions & { onResult?: (result: CodeResult) => unknown } = {},
  ): Promise<CodeError | undefined> {
    let exception: CodeError | undefined;
    const response = await this.#http.send("POST", this.#path + "/stream", { json: { ...options, code }, signal });
    for await (const [name, data] of messages<unknown>(response, signal)) {
      if (name === "end") return exception;
      if (name === "stdout" || name === "stderr") await onOutput(outputOf(name, data as ChunkEvent));
      if (name === "result") await onResult?.(data as CodeResult);
      if (name === "exception") exception = data as CodeError;
    }
    throw new DisconnectedError("the output ended before the code did");
  }

  /** Starts a context with variables of its own. To use it, give its ID as the context option. */
  createContext(request: CodeContextRequest = {}): Promise<CodeContext> {
    return this.#http.ask("POST", this.#path + "/contexts", { json: request, creates: true });
  }

  /** A language's default context has the language's name as its ID. */
  contexts(): AsyncGenerator<CodeContext, void> {
    return this.#http.pages(this.#path + "/contexts");
  }

  /** Ends the code that a context is running, and clears its variables. */
  restartContext(id: string): Promise<void> {
    return this.#http.tell("POST", `${this.#path}/contexts${segment(id)}/restart`);
  }

  removeContext(id: string): Promise<void> {
    return this.#http.tell("DELETE", `${this.#path}/contexts${segment(id)}`);
  }
}
