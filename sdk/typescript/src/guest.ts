import { Attachment } from "./attachment.js";
import { Code } from "./code.js";
import { DisconnectedError } from "./errors.js";
import { Files } from "./files.js";
import { type Call, type HTTP, segment } from "./http.js";
import { type Output, outputOf } from "./output.js";
import { messages } from "./streams.js";
import type { ChunkEvent, Exec, Exit, Process, Result, Terminal } from "./types.gen.js";

/** A line for /bin/sh, or a program and its arguments. */
export type Command = string | readonly string[];

export interface CommandOptions extends Omit<Exec, "cmd" | "command" | "args" | "stdin"> {
  stdin?: string | Uint8Array;
  /** Aborting kills a command that exec or stream is running. */
  signal?: AbortSignal;
}

function callFor(command: Command, { signal, stdin, ...options }: CommandOptions): Call {
  const input = ArrayBuffer.isView(stdin) ? { stdin_base64: btoa(Array.from(stdin, (byte) => String.fromCharCode(byte)).join("")) } : { stdin };
  return { signal, json: { ...options, ...input, ...(typeof command === "string" ? { cmd: command } : { command: command[0], args: command.slice(1) }) } };
}

/** What a sandbox token opens: commands, files and code. */
export class Guest {
  readonly files: Files;
  readonly code: Code;
  protected readonly path: string;

  /** @internal */
  constructor(
    protected readonly http: HTTP,
    readonly id: string,
  ) {
    this.path = "/v1/sandboxes" + segment(id);
    this.files = new Files(http, this.path);
    this.code = new Code(http, this.path);
  }

  /** Runs a command to its end. An exit code that is not 0 throws nothing. Node's fetch waits 5 minutes, so stream a longer one. */
  exec(command: Command, options: CommandOptions = {}): Promise<Result> {
    return this.http.ask("POST", this.path + "/exec", callFor(command, options));
  }

  /** Runs a command and passes on its output as it comes. If onOutput throws, the command is killed. */
  async stream(command: Command, onOutput: (output: Output) => unknown, options: CommandOptions = {}): Promise<Exit> {
    const response = await this.http.send("POST", this.path + "/exec/stream", callFor(command, options));
    for await (const [name, data] of messages<unknown>(response, options.signal)) {
      if (name === "exit") return data as Exit;
      if (name === "stdout" || name === "stderr") await onOutput(outputOf(name, data as ChunkEvent));
    }
    throw new DisconnectedError("the output ended before the command did");
  }

  /** Runs a command that outlives the call, on a terminal if pty is given. */
  start(command: Command, options: CommandOptions & { pty?: Terminal } = {}): Promise<Process> {
    return this.http.ask("POST", this.path + "/processes", { ...callFor(command, options), creates: true });
  }

  processes(): AsyncGenerator<Process, void> {
    return this.http.pages(this.path + "/processes");
  }

  process(pid: number): Promise<Process> {
    return this.http.ask("GET", `${this.path}/processes/${pid}`);
  }

  kill(pid: number, signal = "KILL"): Promise<void> {
    return this.http.tell("DELETE", `${this.path}/processes/${pid}`, { query: { signal } });
  }

  /** Connects to a process, and replays its output from offset. */
  async attach(pid: number, offset = 0): Promise<Attachment> {
    await this.process(pid); // Unlike a handshake, this call waits out a wake, renews a token and says why it is refused.
    return Attachment.open(`${this.http.url}${this.path}/processes/${pid}/attach`, await this.http.credential(), offset);
  }
}
