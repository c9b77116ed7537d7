// What the dashboard's tests share.
import assert from "node:assert/strict";
import { call, withPage } from "../browser.js";

export const origin = process.env.DASHBOARD ?? process.env.ROUSE_URL;
export const hostile = '<img src=x onerror="alert(1)"><b>bold</b>';

export const press = (place, name) => place.getByRole("button", { name, exact: true }).click();
export const follow = (place, name) => place.getByRole("link", { name, exact: true }).click();
export const sees = (place, text) => place.getByText(text).filter({ visible: true }).first().waitFor();
export const rowOf = (page, name) => page.locator("#sandboxes li", { has: page.getByRole("link", { name, exact: true }) });
export const tableRow = (page, text) => page.getByRole("row").filter({ hasText: text });
export const create = (fields, options) => call("POST", "/v1/sandboxes", { memory_mb: 128, persistent: true, idle_timeout_seconds: 0, ...fields }, options);

export async function fillIn(place, fields) {
  for (const [label, value] of Object.entries(fields)) await place.getByLabel(label, { exact: true }).fill(value);
}

export async function signIn(page, key = process.env.ROUSE_API_KEY) {
  await page.getByLabel("API key").fill(key);
  await page.keyboard.press("Enter");
}

// withDashboard fails on a script's error, a breach of the page's policy, or a request of the dashboard for another server.
export const withDashboard = (test) =>
  withPage(async (page, newPage) => {
    const faults = [];
    page.context().on("weberror", (fault) => faults.push(fault.error().stack));
    page.on("console", (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => request.url().replace("blob:", "").startsWith(origin) || faults.push(request.url()));
    page.on("dialog", (question) => (question.type() === "alert" ? faults.push("an alert") : question.accept("made")));
    await page.goto(origin);
    await test(page, newPage).finally(() => faults.length && console.log(faults));
    assert.deepEqual(faults, []);
  });

export async function typeInTerminal(page, line, answer) {
  await sees(page, "Connected.");
  await page.keyboard.type(`${line}\n`);
  await sees(page.locator(".terminal"), answer);
}
