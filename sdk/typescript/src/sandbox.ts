import { Connection } from "./connection.js";
import { NotFoundError } from "./errors.js";
import { type Bytes, put } from "./files.js";
import { Guest } from "./guest.js";
import { HTTP, segment } from "./http.js";
import { type Stream, followEvents, openStream } from "./streams.js";
import type * as api from "./types.gen.js";

export type LogQuery = { service?: string; tail?: number };

/** A handle on a sandbox, which holds no state. `await using` deletes the sandbox. */
export class Sandbox extends Guest implements AsyncDisposable {
  async [Symbol.asyncDispose](): Promise<void> {
    await this.delete().catch((error: unknown) => {
      if (!(error instanceof NotFoundError)) throw error;
    });
  }

  #set<T>(method: string, route: string, json: object = {}): Promise<T> {
    return this.http.ask(method, this.path + route, { json, harmless: true });
  }

  #create<T>(route: string, json: object): Promise<T> {
    return this.http.ask("POST", this.path + route, { json, creates: true });
  }

  info(): Promise<api.SandboxInfo> {
    return this.http.ask("GET", this.path);
  }

  /** Changes its name, metadata, environment, secrets or egress rules. It wakes nothing. */
  edit(edit: api.Edit): Promise<api.SandboxInfo> {
    // After a rename, a handle that has the old name would not find the sandbox again.
    return this.http.ask("PATCH", this.path, { json: edit, harmless: edit.name === undefined });
  }

  /** Deletes it in any state, with its forks that are not promoted. */
  delete(): Promise<void> {
    return this.http.tell("DELETE", this.path, { harmless: true });
  }

  pause(): Promise<api.SandboxInfo> {
    return this.#set("POST", "/pause");
  }

  hibernate(): Promise<api.SandboxInfo> {
    return this.#set("POST", "/hibernate");
  }

  /** Signals its processes, waits a few seconds for them to end, and keeps its files. */
  stop(request: api.StopRequest = {}): Promise<api.SandboxInfo> {
    return this.#set("POST", "/stop", request);
  }

  /** Wakes it from any sleep. */
  resume(request: api.ResumeRequest = {}): Promise<api.SandboxInfo> {
    return this.#set("POST", "/resume", request);
  }

  restart(): Promise<api.SandboxInfo> {
    return this.http.ask("POST", this.path + "/restart");
  }

  /** Returns its clocks, and why it is awake. */
  lifecycle(): Promise<api.Lifecycle> {
    return this.http.ask("GET", this.path + "/lifecycle");
  }

  setLifecycle(change: api.ClockChange): Promise<api.Lifecycle> {
    return this.#set("PATCH", "/lifecycle", change);
  }

  /** Returns a bearer for its commands and files, which is void once it hibernates, stops or restarts. */
  token(request: api.TokenRequest = {}): Promise<api.Token> {
    return this.#create("/token", request);
  }

  /** Returns a handle that has only this sandbox's commands and files, and renews its token by itself. */
  scoped(): Guest {
    return new Guest(new HTTP(this.http.url, async () => (await this.token()).token, this.http.retryForMs), this.id);
  }

  async services(): Promise<api.ServiceState[]> {
    return (await this.http.ask<api.Services>("GET", this.path + "/services")).services;
  }

  /** Adds a command that is kept running, or restarts one whose settings change. */
  async setService(name: string, service: api.PutServiceRequest): Promise<void> {
    await this.#set("PUT", "/services" + segment(name), service);
  }

  removeService(name: string): Promise<void> {
    return this.http.tell("DELETE", this.path + "/services" + segment(name));
  }

  /** Returns those that are declared or listening, with their URLs. */
  async ports(): Promise<api.PortState[]> {
    return (await this.http.ask<api.Ports>("GET", this.path + "/ports")).ports;
  }

  /** Declares a port or replaces its settings, and returns it with its URL. */
  async setPort(port: number, settings: api.PortSettings = {}): Promise<api.PortState> {
    return (await this.#set<api.Ports>("PUT", `/ports/${port}`, settings)).ports.find((state) => state.port === Number(port))!;
  }

  removePort(port: number): Promise<void> {
    return this.http.tell("DELETE", `${this.path}/ports/${port}`);
  }

  async domains(): Promise<api.Domain[]> {
    return (await this.http.ask<api.Domains>("GET", this.path + "/domains")).domains;
  }

  /** Makes a custom domain lead to a port. */
  async setDomain(domain: string, port: number): Promise<void> {
    await this.#set("PUT", "/domains" + segment(domain), { port });
  }

  removeDomain(domain: string): Promise<void> {
    return this.http.tell("DELETE", this.path + "/domains" + segment(domain), { harmless: true });
  }

  /** Wakes it and opens a TCP connection to any of its ports, which stays open while it sleeps. */
  async connect(port: number): Promise<Connection> {
    return new Connection(await this.http.openSocket(`${this.path}/ports/${port}/connect`, `port ${port}`));
  }

  /** Returns a link to a private port. */
  share(port: number, request: Omit<api.PreviewTokenRequest, "port"> = {}): Promise<api.PreviewToken> {
    return this.#create("/preview-token", { ...request, port });
  }

  unshare(linkId: string): Promise<void> {
    return this.http.tell("DELETE", this.path + "/preview-token" + segment(linkId), { harmless: true });
  }

  /**
   * Puts a tar archive of changed files beside the running release, for deploy. Its entries are relative to folder,
   * and an empty one named .wh.NAME removes NAME. To build it, run a command with the ID as its upload option.
   */
  uploadRelease(folder: string, archive: Bytes): Promise<api.Upload> {
    return put(this.http, this.files, this.path + "/upload", { path: folder }, archive);
  }

  /**
   * Switches a service to a new release while its requests are held, and returns the releases.
   * If the release does not get ready, the old one serves on and the error's code is RELEASE_NOT_READY.
   */
  async deploy(request: api.Deploy): Promise<api.Release[]> {
    // The server knows a repeat by its upload.
    return (await this.http.ask<api.Releases>("POST", this.path + "/deploy", { json: request, harmless: Boolean(request.upload) })).releases;
  }

  /** Undoes the latest deploy, and returns the releases that remain. */
  async rollback(request: api.Rollback = {}): Promise<api.Release[]> {
    return (await this.http.ask<api.Releases>("POST", this.path + "/rollback", { json: request })).releases;
  }

  /** Returns the latest releases, with the live one first. It wakes nothing. */
  async releases(): Promise<api.Release[]> {
    return (await this.http.ask<api.Releases>("GET", this.path + "/releases")).releases;
  }

  /** Changes its template or size, and keeps its ID, its settings and its volumes. A failure leaves it as it was. */
  upgrade(request: api.Upgrade): Promise<api.SandboxInfo> {
    return this.#set("POST", "/upgrade", request);
  }

  /** Keeps a copy of its disk and memory, for a create's from_snapshot. */
  snapshot(request: api.SnapshotRequest = {}): Promise<api.Snapshot> {
    return this.#create("/snapshots", request);
  }

  /** Streams a file with its disk, memory, template and settings, and leaves it in its state. */
  export(): Promise<ReadableStream<Uint8Array>> {
    return this.http.download(this.path + "/export");
  }

  /** Makes a template from its files, and leaves it as it is. */
  saveTemplate(request: api.SaveRequest): Promise<api.Template> {
    return this.http.ask("POST", this.path + "/template", { json: request });
  }

  /** Returns a running copy, with its processes. */
  async fork(request: api.ForkRequest = {}): Promise<Sandbox> {
    return new Sandbox(this.http, (await this.#create<api.SandboxInfo>("/fork", request)).id);
  }

  /** Makes several forks of one instant, or none. */
  async forkTree(request: api.TreeRequest): Promise<Sandbox[]> {
    return (await this.#create<api.Tree>("/fork-tree", request)).children.map((child) => new Sandbox(this.http, child.id));
  }

  /** Lets a fork outlive its parent. With take_over it gets the parent's name, ports, domains and URLs. */
  promote(request: api.Promote = {}): Promise<api.Promotion> {
    return this.http.ask("POST", this.path + "/promote", { json: request });
  }

  events(query: { after?: string } = {}): AsyncGenerator<api.Event, void> {
    return this.http.pages(this.path + "/events", { cursor: query.after });
  }

  /** Yields new events, or those after an ID, across lost connections until the sandbox is deleted. */
  followEvents(query: { after?: string } = {}): Promise<Stream<api.Event>> {
    return followEvents(this.http, this.path + "/events", query.after, (event) => event.to === "deleted");
  }

  /** Yields the output of its services. It wakes nothing. */
  logs(query: LogQuery = {}): AsyncGenerator<api.LogLine, void> {
    return this.http.pages(this.path + "/logs", query);
  }

  followLogs(query: LogQuery = {}): Promise<Stream<api.LogLine>> {
    return openStream(this.http, this.path + "/logs", { ...query, follow: true }, "log");
  }

  usage(): Promise<api.Usage> {
    return this.http.ask("GET", this.path + "/usage");
  }
}
