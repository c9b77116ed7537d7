// The API's types, under the names that the scripts use.
export type {
  Event, FileEntry, Folder, Host, Key, Lifecycle, LogLine, PlannedSchedule, PortState, Release, SandboxInfo as Sandbox, Savings, ServiceState,
  Snapshot, Template, Usage, Workspace, WorkspaceQuotas,
} from "../../../sdk/typescript/src/types.gen.js";

export type Child = Node | string | false | undefined;

/** A page lasts until its signal is aborted. It is given the parts of its path. */
export type Page = (signal: AbortSignal, ...parts: string[]) => Promise<Child[]>;

/** What an element can be made with. */
export type Properties<Element> = { [Name in keyof Element as Name extends string ? Name : never]?: unknown };
