// It needs Node, so Files loads it only when it is used.
import fs from "node:fs/promises";
import { RouseError } from "./errors.js";
import type { Excludes } from "./excludes.js";
import { bytesOf, textOf } from "./names.js";
import { type Entry, endOfArchive, header, kinds, padding } from "./tar.js";

const pathOf = (root: string, name: string): Buffer => Buffer.from(bytesOf(`${root}/${name}`));

/** Has send read a local folder as a tar archive. A failure to read the folder cuts the archive, and is the error. */
export async function sendFolder<T>(root: string, excludes: Excludes, send: (archive: ReadableStream<Uint8Array>) => Promise<T>): Promise<T> {
  if (!(await fs.stat(root)).isDirectory()) throw new RouseError(`${root} is not a folder`);
  const parts = pack(root, excludes);
  let failure: unknown;
  const archive = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const { done, value } = await parts.next().catch((error: unknown) => Promise.reject((failure = error)));
      if (done) controller.close();
      else controller.enqueue(value);
    },
  });
  try {
    return await send(archive);
  } catch (error) {
    throw failure ?? error;
  } finally {
    await parts.return();
  }
}

async function* pack(root: string, excludes: Excludes): AsyncGenerator<Uint8Array, void> {
  for await (const entry of walk(root, "", excludes)) {
    yield header(entry);
    if (entry.size > 0) yield* content(pathOf(root, entry.name), entry.size);
  }
  yield endOfArchive;
}

/** Yields the files, folders and links whose names start with prefix, parents first. */
async function* walk(root: string, prefix: string, excludes: Excludes): AsyncGenerator<Entry, void> {
  for (const found of await fs.readdir(pathOf(root, prefix), "buffer")) {
    const name = prefix + textOf(found);
    const path = pathOf(root, name);
    const stats = await fs.lstat(path);
    if (excludes.match(name, stats.isDirectory())) continue;
    const entry = { name, mode: stats.mode & 0o777, size: 0, link: "" };
    if (stats.isFile()) yield { ...entry, kind: kinds.file, size: stats.size };
    if (stats.isSymbolicLink()) yield { ...entry, kind: kinds.symlink, link: textOf(await fs.readlink(path, "buffer")) };
    if (stats.isDirectory()) {
      yield { ...entry, kind: kinds.folder };
      yield* walk(root, name + "/", excludes);
    }
  }
}

async function* content(path: Buffer, size: number): AsyncGenerator<Uint8Array, void> {
  const file = await fs.open(path);
  try {
    for (let left = size; left > 0; ) {
      const { buffer, bytesRead } = await file.read({ buffer: Buffer.alloc(Math.min(left, 256 << 10)) });
      if (bytesRead === 0) throw new RouseError(`${path} got shorter while it was being sent`);
      left -= bytesRead;
      yield Buffer.concat([buffer.subarray(0, bytesRead), padding(left === 0 ? size : 0)]);
    }
  } finally {
    await file.close();
  }
}
