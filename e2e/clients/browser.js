// What the browser tests share. The Go test beside this folder gives them a server, and most of them a sandbox.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import axe from "axe-core";
import { chromium } from "playwright-core";

// An edge of the cluster tests is in a network namespace that the test has made.
const edge = process.env.EDGE_ADDRESS ?? "127.0.0.1";
assert.equal(new URL(process.env.ROUSE_URL).hostname, edge);

export async function call(method, path, body, { url = process.env.ROUSE_URL, key = process.env.ROUSE_API_KEY } = {}) {
  const response = await fetch(url + path, {
    method,
    headers: { "X-API-Key": key, Connection: "close" },
    body: body?.constructor === Object ? JSON.stringify(body) : body,
  });
  const text = await response.text();
  assert.ok(response.ok, `${method} ${path}: ${text}`);
  return text && response.headers.get("Content-Type").includes("json") ? JSON.parse(text) : text;
}

export const api = (method, path, body, sandbox = process.env.SANDBOX) => call(method, `/v1/sandboxes/${sandbox}${path}`, body);

export const linkTo = async (port) => (await api("POST", "/preview-token", { port })).url;

export async function until(what, holds) {
  for (let tries = 0; !(await holds()); tries++) {
    if (tries === 1200) assert.fail(`gave up waiting until ${what}`);
    await setTimeout(100);
  }
}

export const untilState = (state, sandbox) => until(`it is ${state}`, async () => (await api("GET", "", undefined, sandbox)).state === state);

// ask has the Go test do something, and waits until it has.
export async function ask(name) {
  console.log(`ask ${name}`);
  await once(process.stdin.resume(), "data");
  process.stdin.pause();
}

export async function step(name, test) {
  const began = Date.now();
  await test();
  console.log(`ok, in ${Date.now() - began} ms: ${name}`);
}

// withPage runs a test in a browser in which every name leads to the edge. newPage gives a page of another visitor.
export async function withPage(test) {
  const browser = await chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: [
      `--host-resolver-rules=MAP * ${edge}`, "--no-proxy-server", "--disable-gpu", "--disable-quic", "--ignore-certificate-errors", "--test-third-party-cookie-phaseout",
      "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4", // It has a mouse.
    ],
  });
  async function newPage(options) {
    const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options });
    context.setDefaultTimeout(120_000);
    context.on("console", (message) => /Failed to load resource|\[DOM\]/.test(message.text()) || console.log("console:", message.text()));
    return context.newPage();
  }
  try {
    await test(await newPage(), newPage);
  } catch (error) {
    for (const page of browser.contexts().flatMap((context) => context.pages()).slice(-3)) console.log(page.url(), (await page.innerText("body", { timeout: 2000 }).catch(String)).slice(0, 2000));
    throw error;
  } finally {
    await browser.close();
  }
}

export const heading = (page, name) => page.getByRole("heading", { name, exact: true }).waitFor();

// inspect fails if a page is wider than a phone, or if axe-core finds a serious fault. With ROUSE_TEST_SCREENSHOTS it
// saves the page in that folder at both widths, and has axe-core look at both in both colour schemes.
export async function inspect(page, name) {
  const folder = process.env.ROUSE_TEST_SCREENSHOTS, was = page.viewportSize();
  if (!(await page.evaluate("Boolean(window.axe)"))) await page.evaluate(axe.source);
  for (const [width, colorScheme] of folder ? [[1280, "dark"], [375, "dark"], [1280, "light"], [375, "light"]] : [[375, "light"]]) {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"], preload: false }));
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(serious.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`), [], `${name}, ${width} wide, ${colorScheme}`);
    assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), `${name} is wider than ${width}`);
    if (folder) await page.screenshot({ path: `${folder}/${name} ${width} ${colorScheme}.png`, fullPage: await page.evaluate("document.body.scrollHeight < 3000") });
  }
  await page.setViewportSize(was);
}
