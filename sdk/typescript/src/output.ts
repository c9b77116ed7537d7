import type { ChunkEvent } from "./types.gen.js";

/** Some of a command's output. A terminal has only stdout. */
export interface Output {
  stream: "stdout" | "stderr";
  data: Uint8Array;
}

export function outputOf(stream: Output["stream"], { chunk, chunk_base64 }: ChunkEvent): Output {
  return { stream, data: chunk_base64 ? Uint8Array.from(atob(chunk_base64), (byte) => byte.charCodeAt(0)) : new TextEncoder().encode(chunk) };
}
