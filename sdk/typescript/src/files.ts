import { RouseError, disconnected } from "./errors.js";
import { Excludes } from "./excludes.js";
import type { HTTP, Query } from "./http.js";
import { exact, inBase64 } from "./names.js";
import { type Stream, openStream } from "./streams.js";
import type { FileChange, FileEntry, Unpacked, WrittenFile } from "./types.gen.js";

/** What can be uploaded. A stream is not tried again. */
export type Bytes = Uint8Array | Blob | ReadableStream<Uint8Array>;

export interface FolderOptions {
  /** What to leave out: patterns as a .gitignore has them, with *, ? and **. */
  exclude?: string | readonly string[];
}

function needNode(call: string): void {
  if (!globalThis.process?.versions?.node) throw new RouseError(`${call} needs Node; in a browser, use pack and unpack`);
}

/** Sends content as the body of a PUT. */
export async function put<T>(http: HTTP, files: Files, path: string, query: Query, content: string | Bytes): Promise<T> {
  if (content instanceof ReadableStream) await files.stat("/"); // This call can wait out a wake and renew a token in its place.
  return http.ask("PUT", path, { query, upload: content as BodyInit, harmless: true });
}

function exactEntry(entry: FileEntry): FileEntry {
  return { ...entry, name: exact(entry.name, entry.name_base64), ...(entry.link && { link: exact(entry.link, entry.link_base64) }) };
}

function exactPath<T extends FileChange | WrittenFile>(named: T): T {
  return { ...named, path: exact(named.path, named.path_base64) };
}

/**
 * A sandbox's files. A relative path starts at /. Every change is on disk when its call returns.
 * A byte of a name that is not UTF-8 is a lone surrogate, so any name can be passed back.
 */
export class Files {
  readonly #http: HTTP;
  readonly #path: string;
  readonly #user: string | undefined;

  /** @internal */
  constructor(http: HTTP, path: string, user?: string) {
    this.#http = http;
    this.#path = path + "/fs";
    this.#user = user;
  }

  /** Returns the files with the permissions of a user or UID, with an optional :GROUP. That user owns the new files. */
  asUser(user: string): Files {
    return new Files(this.#http, this.#path.slice(0, -"/fs".length), user);
  }

  async read(path: string): Promise<Uint8Array> {
    return new Uint8Array(await new Response(await this.download(path)).arrayBuffer().catch(disconnected));
  }

  async readText(path: string): Promise<string> {
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(await this.read(path));
  }

  /** Streams a file of any size. */
  download(path: string): Promise<ReadableStream<Uint8Array>> {
    return this.#http.download(this.#path, { path, user: this.#user });
  }

  /** Replaces a file in one step, and makes its folders. A stream is not tried again. */
  async write(path: string, content: string | Bytes, options: { mode?: number } = {}): Promise<WrittenFile> {
    const query = { path, user: this.#user, mode: options.mode?.toString(8).padStart(4, "0") };
    return exactPath(await put<WrittenFile>(this.#http, this, this.#path, query, content));
  }

  /** Streams a folder as a tar archive. */
  pack(folder: string): Promise<ReadableStream<Uint8Array>> {
    return this.#http.download(this.#path + "/archive", { path: folder, user: this.#user });
  }

  /** Writes the entries of a tar archive into a folder. It replaces files and merges folders. */
  unpack(folder: string, archive: Bytes): Promise<Unpacked> {
    return put(this.#http, this, this.#path + "/archive", { path: folder, user: this.#user }, archive);
  }

  /** Copies what is in a local folder into a folder of the sandbox. It replaces files and merges folders, and is not tried again. */
  async uploadFolder(local: string, folder: string, options: FolderOptions = {}): Promise<Unpacked> {
    needNode("uploadFolder");
    const { sendFolder } = await import("./folder-upload.js");
    return sendFolder(local, new Excludes(options.exclude), (archive) => this.unpack(folder, archive));
  }

  /** The reverse of uploadFolder. Whatever names and links the guest sends, it writes only inside local. */
  async downloadFolder(folder: string, local: string, options: FolderOptions = {}): Promise<void> {
    needNode("downloadFolder");
    const excludes = new Excludes(options.exclude);
    const { receiveFolder } = await import("./folder-download.js");
    await receiveFolder(await this.pack(folder), local, excludes, (name) => this.download(`${folder}/${name}`));
  }

  stat(path: string): Promise<FileEntry> {
    return this.#http.ask<FileEntry>("GET", this.#path + "/stat", { query: { path, user: this.#user } }).then(exactEntry);
  }

  /** Yields a folder's entries by name. It does not follow links. */
  async *list(path: string): AsyncGenerator<FileEntry, void> {
    for await (const entry of this.#http.pages<FileEntry>(this.#path + "/dir", { path, user: this.#user })) yield exactEntry(entry);
  }

  makeDir(path: string): Promise<void> {
    return this.#http.tell("POST", this.#path + "/dir", { query: { path, user: this.#user }, harmless: true });
  }

  move(from: string, to: string, options: { overwrite?: boolean } = {}): Promise<FileEntry> {
    const json = { from, to, from_base64: inBase64(from), to_base64: inBase64(to), ...options };
    return this.#http.ask<FileEntry>("POST", this.#path + "/move", { json, query: { user: this.#user } }).then(exactEntry);
  }

  remove(path: string, options: { recursive?: boolean } = {}): Promise<void> {
    return this.#http.tell("DELETE", this.#path, { query: { path, user: this.#user, ...options } });
  }

  /** Resolves once it is watching. The changes end when the folder is removed. */
  watch(path: string, options: { recursive?: boolean } = {}): Promise<Stream<FileChange>> {
    return openStream<FileChange>(this.#http, this.#path + "/watch", { path, user: this.#user, ...options }, "change", exactPath);
  }
}
