// What the dashboard shows when things go wrong, and that it holds still under the pointer.
import assert from "node:assert/strict";
import { api, ask, call, heading, inspect, step, until, untilState } from "../browser.js";
import { create, follow, origin, press, rowOf, sees, signIn, withDashboard } from "./shared.js";

const long = "a-very-long-name-for-the-preview-of-one-pull-request-number-";
await create({ name: `${long}001`, metadata: { team: "shop" }, idle_timeout_seconds: 3000 });
await create({ name: `${long}002`, metadata: { team: "blog" } });
await create({ name: "site", ports: [{ port: 8000 }], services: [{ name: "web", cmd: "echo the app >/home/index.html; exec httpd -f -p 8000 -h /home" }] });
const names = (page) => page.locator("#sandboxes .name").allInnerTexts();
const lists = (page, want) => until(`the list is ${want}`, async () => (await names(page)).join() === want.join());

await withDashboard(async (page, newPage) => {
  const warning = page.locator("#connection");
  await signIn(page);

  await step("a search for two terms, and long names", async () => {
    await lists(page, ["site", `${long}002`, `${long}001`]);
    assert.ok(await page.locator(".name").evaluateAll((all) => all.every((name) => name.getBoundingClientRect().right <= name.parentElement.getBoundingClientRect().right + 1)));
    await page.getByLabel("Search").fill("SHOP pull-request");
    await lists(page, [`${long}001`]);
    await page.getByLabel("Search").fill("shop blog");
    await sees(page, "No sandbox matches.");
    await page.getByLabel("Search").fill("");
  });

  await step("a middle click on a private port", async () => {
    const [preview] = await Promise.all([page.context().waitForEvent("page"), rowOf(page, "site").getByRole("link", { name: ":8000" }).click({ button: "middle" })]);
    await sees(preview, "the app");
    assert.equal(await preview.evaluate("window.opener"), null);
    await preview.goto(`${origin}/dashboard/sandboxes/site/open/8000`); // As another site would link to it.
    await preview.getByRole("button", { name: "Open it" }).waitFor();
    await inspect(preview, "open a private port");
    await press(preview, "Open it");
    await sees(preview, "the app");
    await preview.close();
  });

  await step("nothing moves or changes its meaning under the pointer", async () => {
    const hibernate = rowOf(page, "site").getByRole("button", { name: "Hibernate" });
    await hibernate.hover();
    const place = await hibernate.boundingBox();
    await create({ name: "newcomer" });
    await page.getByRole("button", { name: "Show changes" }).waitFor();
    await sees(page, "4 running");
    assert.deepEqual(await hibernate.boundingBox(), place);
    await page.mouse.down();
    await page.mouse.up();
    await untilState("hibernated", "site");
    await sees(rowOf(page, "site"), "wakes on request");
    assert.deepEqual(await hibernate.boundingBox(), place);
    await page.mouse.move(0, 0);
    const row = rowOf(page, "newcomer"), pause = row.getByRole("button", { name: "Pause" });
    await pause.dblclick();
    await sees(row, /^paused$/);
    await pause.click({ force: true });
    await sees(page, "1 paused");
    assert.deepEqual((await api("GET", "/events", undefined, "newcomer")).items.map(({ to }) => to), ["running", "paused"]);
    await page.mouse.move(0, 0);
  });

  await step("a coming deletion is shown and never overstated, and a past one has its reason", async () => {
    await api("PATCH", "/lifecycle", { deadline_seconds: 91 * 60 + 50 }, "site");
    await sees(rowOf(page, "site"), /^deleted in 1 h 3[01] min$/);
    await api("PATCH", "/lifecycle", { persistent: false, ttl_seconds: 600 }, "newcomer");
    await sees(rowOf(page, "newcomer"), /^deleted in 9 min.* unless used$/);
    const busy = `${long}002`, command = api("POST", "/exec", { cmd: "sleep 600" }, busy).catch(() => {});
    await sees(rowOf(page, busy), "in use");
    await api("PATCH", "/lifecycle", { deadline_seconds: 59 }, busy);
    const deadline = Date.parse((await api("GET", "", undefined, busy)).deadline_at), countdown = rowOf(page, busy).getByText(/^deleted in \d+ s$/);
    // The text is read in the page, at the moment that it is drawn.
    const [shown, at] = await countdown.evaluate((line) => new Promise((read) => new MutationObserver(() => read([line.textContent, Date.now()])).observe(line, { childList: true })));
    assert.ok(Number(shown.match(/\d+/)) <= (deadline - at) / 1000, shown);
    await api("PATCH", "/lifecycle", { deadline_seconds: 1 }, busy);
    await sees(rowOf(page, busy), "its deadline passed");
    await command;
  });

  await step("trouble is in the row", async () => {
    await ask("break");
    for (const [name, trouble] of [["sleepless", "could not be hibernated"], ["diskless", "could not boot"], ["crasher", "the service web keeps crashing: exit code 3"]]) {
      await sees(rowOf(page, name), trouble);
      await rowOf(page, name).locator(".troubled").waitFor();
      assert.doesNotMatch(await rowOf(page, name).innerText(), /sleeps in|wakes on request/);
    }
    await inspect(page, "list troubled");
    await ask("list");
    await api("PUT", "/services/web", { cmd: "sleep 1000" }, "crasher");
    await rowOf(page, "crasher").locator(".troubled").waitFor({ state: "detached" });
    for (const name of ["sleepless", "diskless", "crasher"]) await api("DELETE", "", undefined, name);
  });

  await step("six more tabs work over HTTP/1.1", async () => {
    const tabs = [];
    for (let n = 0; n < 6; n++) {
      tabs.push(await page.context().newPage());
      await tabs[n].goto(`${origin}/dashboard/sandboxes/site/logs`);
      await sees(tabs[n], "Live.");
    }
    await press(tabs[5], "Wake");
    for (const tab of tabs) await sees(tab.locator(".status"), /^running$/);
    for (const tab of tabs) await tab.close();
  });

  async function looksStale() {
    await sees(warning, "Not live");
    const box = await warning.boundingBox();
    assert.ok(box.y >= 0 && box.y + box.height <= page.viewportSize().height + 1);
    assert.doesNotMatch(await page.innerText("main"), /(sleeps|deleted) in/);
    assert.equal(await page.locator('main button:not([aria-disabled="true"])').count(), 0);
  }

  await step("a server that is frozen", async () => {
    await sees(rowOf(page, `${long}001`), "sleeps in");
    await ask("freeze");
    try {
      await looksStale();
      await sees(rowOf(page, "site"), "was running");
      await inspect(page, "list stale");
    } finally {
      await ask("thaw");
    }
    await warning.getByText("Not live").waitFor({ state: "detached" });
  });

  await step("a server that stops, under a scrolled list and an open sandbox", async () => {
    const other = await page.context().newPage();
    await other.goto(`${origin}/dashboard/sandboxes/site`);
    await sees(other, "About");
    await page.setViewportSize({ width: 375, height: 400 });
    await rowOf(page, `${long}001`).scrollIntoViewIfNeeded();
    await ask("stop");
    await looksStale();
    await sees(other.locator(".status"), /^was /);
    await follow(page, `${long}001`);
    await heading(page, "This page could not be read");
    await ask("start");
    await sees(page.locator("#history"), "Rouse shut down");
    await sees(other.locator("#history"), "Rouse started");
    await sees(other.locator(".status"), /^running$/);
    await other.close();
  });

  await step("a key that is revoked", async () => {
    const { id, key } = await call("POST", "/v1/keys", { workspace: "shop" }), tenant = await newPage();
    await tenant.goto(`${origin}/dashboard/hosts`);
    await signIn(tenant, key);
    await sees(tenant, "Workspace shop");
    await sees(tenant, "needs an operator's API key");
    assert.equal(await tenant.getByRole("link", { name: "Keys" }).count(), 0);
    await call("DELETE", `/v1/keys/${id}`);
    await sees(tenant, "your key has been revoked");
    await inspect(tenant, "signed out");
  });
});
