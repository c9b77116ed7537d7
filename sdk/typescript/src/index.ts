/// <reference lib="esnext.disposable" preserve="true" />
export { Attachment } from "./attachment.js";
export { Client, type ClientOptions, type Filter } from "./client.js";
export { Code, type CodeOptions } from "./code.js";
export { Connection } from "./connection.js";
export { APIError, ConflictError, DisconnectedError, InvalidError, NotFoundError, RouseError, UnauthorizedError, UnavailableError } from "./errors.js";
export { Files, type Bytes, type FolderOptions } from "./files.js";
export { Guest, type Command, type CommandOptions } from "./guest.js";
export type { Output } from "./output.js";
export { Sandbox, type LogQuery } from "./sandbox.js";
export { Stream } from "./streams.js";
export type * from "./types.gen.js";
