// Tar archives in the PAX format, which is the one that a guest writes. It needs Node.
import { RouseError, disconnected } from "./errors.js";
import { bytesOf, textOf } from "./names.js";

export const kinds = { file: "0", hardLink: "1", symlink: "2", folder: "5" } as const;
const extension = "x";

export interface Entry {
  name: string;
  kind: string;
  mode: number;
  size: number;
  link: string;
}

const block = 512;
/** Where each field of a header starts and ends. */
const fields = { name: [0, 100], mode: [100, 108], size: [124, 136], checksum: [148, 156], kind: [156, 157], link: [157, 257], magic: [257, 265], prefix: [345, 500] } as const;
const maxPlainSize = 8 ** 11 - 1;
const maxExtensionSize = 1 << 20;

export const endOfArchive = new Uint8Array(2 * block);

/** Returns the zeros that follow an entry's bytes. */
export const padding = (size: number): Uint8Array => new Uint8Array((block - (size % block)) % block);

/** Returns what comes before an entry's bytes. */
export function header(entry: Entry): Uint8Array {
  const plain = plainHeader({ ...entry, size: Math.min(entry.size, maxPlainSize) });
  if (/^[ -~]{0,100}$/.test(entry.name) && /^[ -~]{0,100}$/.test(entry.link) && entry.size <= maxPlainSize) return plain;
  const records = Buffer.concat([record("path", entry.name), record("linkpath", entry.link), record("size", String(entry.size))]);
  return Buffer.concat([plainHeader({ name: "pax", kind: extension, mode: 0, size: records.length, link: "" }), records, padding(records.length), plain]);
}

function plainHeader({ name, kind, mode, size, link }: Entry): Uint8Array {
  const bytes = Buffer.alloc(block);
  const set = ([start, end]: readonly [number, number], text: string): number => bytes.write(text, start, end - start);
  set(fields.name, name);
  set(fields.mode, mode.toString(8).padStart(7, "0"));
  set(fields.size, size.toString(8).padStart(11, "0"));
  set(fields.checksum, " ".repeat(8));
  set(fields.kind, kind);
  set(fields.link, link);
  set(fields.magic, "ustar\0" + "00");
  set(fields.checksum, bytes.reduce((sum, byte) => sum + byte).toString(8).padStart(6, "0") + "\0");
  return bytes;
}

/** A record starts with its own length, which counts those digits too. */
function record(key: string, value: string): Uint8Array {
  const rest = Buffer.from(bytesOf(` ${key}=${value}\n`));
  const length = rest.length + String(rest.length + String(rest.length).length).length;
  return Buffer.concat([Buffer.from(String(length)), rest]);
}

function parseRecords(bytes: Buffer): Map<string, string> {
  const records = new Map<string, string>();
  while (bytes.length > 0) {
    const [space, equals] = [bytes.indexOf(" "), bytes.indexOf("=")];
    const length = Number(bytes.toString("latin1", 0, space));
    if (!(0 < space && space < equals && equals < length && length <= bytes.length)) throw damaged();
    records.set(bytes.toString("latin1", space + 1, equals), textOf(bytes.subarray(equals + 1, length - 1)));
    bytes = bytes.subarray(length);
  }
  return records;
}

const damaged = (): RouseError => new RouseError("the sandbox sent a damaged archive");

/** Reads an archive as it arrives. */
export class TarReader {
  readonly #source: ReadableStreamDefaultReader<Uint8Array>;
  #unread: Uint8Array = new Uint8Array();
  #position = 0;
  /** The position at which the present entry's bytes end. */
  #end = 0;

  constructor(source: ReadableStream<Uint8Array>) {
    this.#source = source.getReader();
  }

  /** Skips what is left of the present entry, and resolves to the next, or to undefined at the end. */
  async next(): Promise<Entry | undefined> {
    let entry = await this.#nextHeader(new Map());
    if (entry?.kind === extension) {
      if (entry.size > maxExtensionSize) throw damaged();
      entry = await this.#nextHeader(parseRecords(await this.#take(entry.size)));
    }
    return entry;
  }

  /** Yields the present entry's bytes. */
  async *content(): AsyncGenerator<Uint8Array, void> {
    while (this.#position < this.#end) yield await this.#part(this.#end - this.#position);
  }

  async close(): Promise<void> {
    await this.#source.cancel().catch(() => {}); // It rejects only with an error that a read has met.
  }

  async #nextHeader(records: Map<string, string>): Promise<Entry | undefined> {
    for (const start = this.#end + padding(this.#end).length; this.#position < start; ) await this.#part(start - this.#position);
    const bytes = await this.#take(block);
    if (bytes.every((byte) => byte === 0)) return undefined;
    const text = ([start, end]: readonly [number, number]): string => textOf(bytes.subarray(start, end)).split("\0")[0]!;
    const size = records.has("size") ? Number(records.get("size")) : parseInt(text(fields.size), 8);
    if (text(fields.magic) !== "ustar" || !Number.isSafeInteger(size) || size < 0) throw damaged();
    this.#end = this.#position + size;
    const name = records.get("path") ?? [text(fields.prefix), text(fields.name)].filter(Boolean).join("/");
    return { name, kind: text(fields.kind), mode: parseInt(text(fields.mode), 8) & 0o777, size, link: records.get("linkpath") ?? text(fields.link) };
  }

  async #take(length: number): Promise<Buffer> {
    const bytes = Buffer.alloc(length);
    for (let filled = 0; filled < length; ) {
      const part = await this.#part(length - filled);
      bytes.set(part, filled);
      filled += part.length;
    }
    return bytes;
  }

  async #part(most: number): Promise<Uint8Array> {
    if (this.#unread.length === 0) {
      const { done, value } = await this.#source.read().catch(disconnected);
      if (done) throw damaged();
      this.#unread = value;
    }
    const part = this.#unread.subarray(0, most);
    this.#unread = this.#unread.subarray(part.length);
    this.#position += part.length;
    return part;
  }
}
