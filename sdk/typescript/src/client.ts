import { DisconnectedError, RouseError } from "./errors.js";
import type { Bytes } from "./files.js";
import { HTTP, type Secret, segment } from "./http.js";
import { Sandbox } from "./sandbox.js";
import { type Stream, followEvents, messages } from "./streams.js";
import type { Event, PullRequest, Quotas, SandboxInfo, SandboxRequest, Snapshot, Template, Webhook, WebhookRequest, Workspace, WorkspaceQuotas } from "./types.gen.js";

const defaultURL = "http://127.0.0.1:8080";

export interface ClientOptions {
  /** It defaults to ROUSE_URL, and then to where `rouse up` listens. */
  url?: string;
  /** It defaults to ROUSE_API_KEY. It can also be a sandbox token, or a function that gives a new one whenever the last is void. */
  apiKey?: Secret;
  /** How long a call is tried again after it first fails. The default is a minute. */
  retryForMs?: number;
}

/** Deleted sandboxes are listed only by their state. */
export interface Filter {
  state?: SandboxInfo["state"];
  name?: string;
  parent_id?: string;
  metadata?: Record<string, string>;
  /** Words that must each be part of the name, the ID, the template or a KEY=VALUE of the metadata. */
  search?: string;
  /** The default is oldest first. */
  order?: "oldest" | "newest";
}

/** Calls one Rouse. */
export class Client {
  readonly #http: HTTP;

  constructor(options: ClientOptions = {}) {
    const env = globalThis.process?.env ?? {};
    const url = (options.url || env.ROUSE_URL || defaultURL).trim().replace(/\/+$/, "");
    if (!/^https?:\/\/./i.test(url)) throw new RouseError(`the URL, or ROUSE_URL, must look like ${defaultURL}, not "${url}"`);
    const given = options.apiKey || env.ROUSE_API_KEY;
    const secret = typeof given === "string" ? given.trim() : given;
    if (!secret) throw new RouseError("set ROUSE_API_KEY to the key that `rouse up` printed");
    this.#http = new HTTP(url, secret, options.retryForMs ?? 60_000);
  }

  /** Resolves to a new sandbox once it runs. */
  async create(request: SandboxRequest = {}): Promise<Sandbox> {
    return this.sandbox((await this.#http.ask<SandboxInfo>("POST", "/v1/sandboxes", { json: request, creates: true })).id);
  }

  /** Resolves to a running sandbox made from an export. It needs an operator's key. */
  async importSandbox(exported: Bytes, options: { name?: string } = {}): Promise<Sandbox> {
    return this.sandbox((await this.#http.ask<SandboxInfo>("POST", "/v1/imports", { query: options, upload: exported as BodyInit })).id);
  }

  /** Returns a handle, and makes no call. */
  sandbox(idOrName: string): Sandbox {
    return new Sandbox(this.#http, idOrName);
  }

  /** Yields the workspace's sandboxes. */
  list({ metadata = {}, ...filter }: Filter = {}): AsyncGenerator<SandboxInfo, void> {
    return this.#http.pages("/v1/sandboxes", { ...filter, metadata: Object.entries(metadata).map((pair) => pair.join("=")) });
  }

  snapshots(filter: { sandbox_id?: string } = {}): AsyncGenerator<Snapshot, void> {
    return this.#http.pages("/v1/snapshots", filter);
  }

  deleteSnapshot(id: string): Promise<void> {
    return this.#http.tell("DELETE", "/v1/snapshots" + segment(id));
  }

  events(query: { after?: string } = {}): AsyncGenerator<Event, void> {
    return this.#http.pages("/v1/events", { cursor: query.after });
  }

  /** Yields the workspace's new events, or those after an ID, across lost connections. */
  followEvents(query: { after?: string } = {}): Promise<Stream<Event>> {
    return followEvents(this.#http, "/v1/events", query.after, () => false);
  }

  /** Has the workspace's events posted to a URL from now on. The webhook's secret is not shown again. */
  createWebhook(request: WebhookRequest): Promise<Webhook> {
    return this.#http.ask("POST", "/v1/webhooks", { json: request, creates: true });
  }

  webhooks(): AsyncGenerator<Webhook, void> {
    return this.#http.pages("/v1/webhooks");
  }

  deleteWebhook(id: string): Promise<void> {
    return this.#http.tell("DELETE", "/v1/webhooks" + segment(id));
  }

  /** Yields the templates that the workspace may use. A shared template has an empty workspace. */
  templates(): AsyncGenerator<Template, void> {
    return this.#http.pages("/v1/templates");
  }

  template(idOrName: string): Promise<Template> {
    return this.#http.ask("GET", "/v1/templates" + segment(idOrName));
  }

  /** Makes a template from a tar file: a `docker save` archive, an OCI layout or a root filesystem. */
  uploadTemplate(name: string, archive: Bytes, options: { shared?: boolean } = {}): Promise<Template> {
    return this.#http.ask("PUT", "/v1/templates" + segment(name), { query: options, upload: archive as BodyInit });
  }

  /** Makes a template from an image in a registry. onProgress is given the bytes fetched and their total. */
  async pullTemplate(request: PullRequest, onProgress?: (done: number, total: number) => unknown): Promise<Template> {
    const response = await this.#http.send("POST", "/v1/templates", { json: request, accept: "text/event-stream" });
    for await (const [name, data] of messages<Template & { done: number; total: number }>(response)) {
      if (name === "template") return data;
      if (name === "progress") await onProgress?.(data.done, data.total);
    }
    throw new DisconnectedError("the answer ended before the pull did");
  }

  /** Removes a template that no sandbox or snapshot uses. */
  removeTemplate(idOrName: string): Promise<void> {
    return this.#http.tell("DELETE", "/v1/templates" + segment(idOrName));
  }

  /** Returns the key's workspace, with the number of its sandboxes in each state. */
  workspace(): Promise<Workspace> {
    return this.#http.ask("GET", "/v1/workspace");
  }

  /** Returns the limits of the key's workspace, and what it uses. Naming a workspace needs an operator's key. */
  quotas(workspace?: string): Promise<WorkspaceQuotas> {
    return this.#http.ask("GET", "/v1/quotas" + (workspace === undefined ? "" : segment(workspace)));
  }

  /** Replaces all of a workspace's limits, so one that is left out is no limit. It needs an operator's key. */
  setQuotas(workspace: string, limits: Quotas): Promise<WorkspaceQuotas> {
    return this.#http.ask("PUT", "/v1/quotas" + segment(workspace), { json: limits, harmless: true });
  }
}
