// Runs in each new Deno kernel. It adds what programs for Node expect: require, and output from process.stdout.
/* global Deno */
globalThis.require = process.getBuiltinModule("module").createRequire(`${process.cwd()}/`);
for (const name of ["stdout", "stderr"]) {
  const decoder = new TextDecoder();
  process[name].write = (data, ...rest) => {
    const text = typeof data === "string" ? data : decoder.decode(data, { stream: true });
    Deno.jupyter.broadcast("stream", { name, text });
    rest.find((value) => typeof value === "function")?.();
    return true;
  };
}
