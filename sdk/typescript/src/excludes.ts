import { RouseError } from "./errors.js";

const anyFolders = "(?:.*/)?";

/** What a copy of a folder leaves out: patterns as a .gitignore has them, with *, ? and **. */
export class Excludes {
  readonly #patterns: RegExp[];

  constructor(patterns: string | readonly string[] = []) {
    this.#patterns = [patterns].flat().map(compile);
  }

  /** Says whether a path, or a folder that it is in, is left out. The path is relative to the copy. */
  match(path: string, isDir: boolean): boolean {
    return path !== "." && this.#patterns.some((pattern) => pattern.test(isDir ? path + "/" : path));
  }
}

function compile(pattern: string): RegExp {
  if (/^!|[[\\]/.test(pattern)) throw new RouseError(`cannot exclude "${pattern}": a pattern has no leading !, no [ and no \\; use ? for such a character`);
  const names = pattern.replace(/\/$/, "").split("/");
  let expression = names.length === 1 ? "^" + anyFolders : "^";
  if (names.length > 1 && (names[0] === "" || names[0] === ".")) names.shift();
  for (const [i, name] of names.entries()) {
    if (["", ".", ".."].includes(name)) throw new RouseError(`cannot exclude "${pattern}": a pattern names something inside the folder`);
    if (name === "**" && i < names.length - 1) expression += anyFolders;
    else if (/^\*+$/.test(name)) expression += "[^/]+/";
    else expression += name.replace(/[$()+.\]^{|}]/g, "\\$&").replaceAll("*", "[^/]*").replaceAll("?", "[^/]") + "/";
  }
  return new RegExp(pattern.endsWith("/") ? expression : expression.slice(0, -1) + "(?:/|$)", "su");
}
