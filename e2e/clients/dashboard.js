import assert from "node:assert/strict";
import { api, withPage } from "./browser.js";

await withPage(async (page) => {
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => request.url().startsWith(process.env.ROUSE_URL) || faults.push(request.url()));
  page.on("dialog", (question) => question.accept());
  const signIn = async (key) => {
    await page.getByLabel("API key").fill(key);
    await page.getByRole("button", { name: "Sign in" }).click();
  };
  await page.goto(`${process.env.ROUSE_URL}/dashboard`);
  await signIn("wrong");
  await page.getByText("That key is not valid.").waitFor();
  await signIn(` ${process.env.ROUSE_API_KEY} `);

  const row = page.locator("#sandboxes li");
  const state = (name) => row.getByText(name, { exact: true }).waitFor();
  await row.getByText('note=<img src=x onerror="alert(1)">').waitFor();
  await api("PATCH", "/lifecycle", { idle_timeout_seconds: 600 });
  await row.getByText(/^sleeps in \d+:\d\d$/).waitFor();
  await api("PATCH", "/lifecycle", { idle_timeout_seconds: 1 });
  await state("hibernated");
  await api("PATCH", "/lifecycle", { idle_timeout_seconds: 0 });
  await row.getByRole("button", { name: "Wake" }).click();
  await state("running");
  assert.equal((await api("GET", "")).state, "running");
  await page.getByText(/^1 from hibernated, median/).waitFor();
  await page.locator("#plot circle.hibernated").waitFor();
  await row.locator('.timeline .hibernated[title*="(idle"]').waitFor({ state: "attached" });

  // The port is private, so this needs a share link.
  const [preview] = await Promise.all([page.context().waitForEvent("page"), row.getByRole("link", { name: ":8000" }).click()]);
  await preview.getByText("the app").waitFor({ timeout: 120_000 });
  assert.equal(await preview.evaluate("window.opener"), null);
  await preview.close();

  await row.getByRole("button", { name: "site" }).click();
  const detail = page.getByRole("dialog");
  await detail.locator("#history li", { hasText: "hibernated" }).getByText("idle").waitFor();
  await detail.getByText("<b>bold</b>").waitFor();
  assert.equal(await page.locator("img, b").count(), 0);
  await detail.getByRole("button", { name: "Delete" }).click();
  await page.getByText("There are no sandboxes yet.").waitFor();

  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByLabel("API key").waitFor();
  assert.deepEqual(faults, []);
});
