// What the browser tests share. The Go test beside this folder gives them a server and a sandbox.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { setTimeout } from "node:timers/promises";
import { chromium } from "playwright-core";

assert.match(process.env.ROUSE_URL, /^http:\/\/127\.0\.0\.1:/);

export async function api(method, path, body, sandbox = process.env.SANDBOX) {
  const response = await fetch(`${process.env.ROUSE_URL}/v1/sandboxes/${sandbox}${path}`, {
    method,
    headers: { "X-API-Key": process.env.ROUSE_API_KEY },
    body: typeof body === "object" ? JSON.stringify(body) : body,
  });
  const text = await response.text();
  assert.ok(response.ok, `${method} ${path}: ${text}`);
  return text && JSON.parse(text);
}

export const linkTo = async (port) => (await api("POST", "/preview-token", { port })).url;

export async function untilState(state) {
  for (let tries = 0; (await api("GET", "")).state !== state; tries++) {
    if (tries === 1200) assert.fail(`it is not ${state}: ${JSON.stringify((await api("GET", "/lifecycle")).awake_because)}`);
    await setTimeout(50);
  }
}

// withPage runs a test in a browser in which every name leads to loopback.
export async function withPage(test) {
  const browser = await chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: ["--host-resolver-rules=MAP * 127.0.0.1", "--no-proxy-server", "--disable-gpu", "--disable-quic", "--ignore-certificate-errors", "--test-third-party-cookie-phaseout"],
  });
  try {
    const page = await browser.newPage({ viewport: { width: 720, height: 420 } });
    page.setDefaultTimeout(120_000);
    page.on("console", (message) => console.log("console:", message.text()));
    await test(page);
  } finally {
    await browser.close();
  }
}

export const heading = (page, name) => page.getByRole("heading", { name, exact: true }).waitFor();
