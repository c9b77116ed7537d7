// It needs Node, so Files loads it only when it is used.
import fs from "node:fs/promises";
import paths from "node:path";
import { RouseError, disconnected } from "./errors.js";
import type { Excludes } from "./excludes.js";
import { bytesOf } from "./names.js";
import { type Entry, TarReader, kinds } from "./tar.js";

const raw = (path: string): Buffer => Buffer.from(bytesOf(path));
const clean = (name: string): string => paths.posix.normalize(name).replace(/(.)\/$/s, "$1");

/** Writes a folder's archive into root. open downloads one file of that folder. */
export async function receiveFolder(
  archive: ReadableStream<Uint8Array>,
  root: string,
  excludes: Excludes,
  open: (name: string) => Promise<ReadableStream<Uint8Array>>,
): Promise<void> {
  const [tar, destination] = [new TarReader(archive), new Destination(root)];
  try {
    await fs.mkdir(root, { recursive: true });
    for (let entry; (entry = await tar.next()); ) {
      const name = clean(entry.name);
      if (excludes.match(name, entry.kind === kinds.folder)) continue;
      if (entry.kind === kinds.hardLink && excludes.match(clean(entry.link), false)) {
        // The archive had the bytes under a name that was left out.
        await destination.add({ ...entry, name, kind: kinds.file }, partsOf(() => open(name)));
      } else {
        await destination.add({ ...entry, name }, tar.content());
      }
    }
  } finally {
    await tar.close();
  }
}

async function* partsOf(open: () => Promise<ReadableStream<Uint8Array>>): AsyncGenerator<Uint8Array, void> {
  const stream = await open();
  try {
    yield* stream as unknown as AsyncIterable<Uint8Array>; // Node's streams are iterable.
  } catch (error) {
    disconnected(error);
  }
}

/** A local folder that takes a guest's files. Whatever their names and links, nothing is written outside it. */
class Destination {
  readonly #root: string;
  /** Those known to be real folders. No entry can replace a folder, so they stay so. */
  readonly #folders = new Set<string>();

  constructor(root: string) {
    this.#root = root;
  }

  async add({ name, kind, mode, link }: Entry, content: AsyncIterable<Uint8Array>): Promise<void> {
    if (kind === kinds.folder && name !== ".") await this.#makeFolder(await this.#path(name), mode | 0o700);
    if (kind === kinds.file) await this.#replace(name, (partial) => fs.writeFile(partial, content, { flag: "wx", mode }));
    if (kind === kinds.symlink) await this.#replace(name, (partial) => fs.symlink(raw(link), partial));
    if (kind === kinds.hardLink) {
      const first = raw(await this.#path(clean(link)));
      if (!(await fs.lstat(first)).isFile()) throw new RouseError(`the sandbox sent "${name}" as a hard link to what is not a file`);
      await this.#replace(name, (partial) => fs.link(first, partial));
    }
  }

  /** Has make create an entry at another path, so that it replaces what has the name only once it is complete. */
  async #replace(name: string, make: (partial: Buffer) => Promise<void>): Promise<void> {
    const path = await this.#path(name);
    const partial = raw(`${paths.dirname(path)}/.rouse-${crypto.randomUUID()}`);
    try {
      await make(partial);
      await fs.rename(partial, raw(path));
    } finally {
      await fs.unlink(partial).catch(() => {}); // After the rename it is gone.
    }
  }

  /** Resolves to where a name belongs, and makes sure that only real folders lead there. */
  async #path(name: string): Promise<string> {
    const parts = name.split("/");
    // On Windows a part can also have a drive or a backslash.
    if (parts.some((part) => ["", ".", ".."].includes(part) || paths.basename(part) !== part)) {
      throw new RouseError(`the sandbox sent "${name}", which is not inside the folder`);
    }
    let path = this.#root;
    for (const part of parts.slice(0, -1)) await this.#makeFolder((path += "/" + part), 0o777);
    return `${path}/${parts.at(-1)}`;
  }

  async #makeFolder(path: string, mode: number): Promise<void> {
    if (this.#folders.has(path)) return;
    const there = await fs.lstat(raw(path)).catch(() => undefined);
    if (there?.isSymbolicLink()) throw new RouseError(`${path} is a link, and a download does not write through links`);
    if (!there?.isDirectory()) await fs.mkdir(raw(path), mode);
    this.#folders.add(path);
  }
}
