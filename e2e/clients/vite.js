import assert from "node:assert/strict";
import { api, heading, linkTo, untilState, withPage } from "./browser.js";

await withPage(async (page) => {
  const link = await linkTo(5173);
  const address = new URL("/", link).href;
  await page.goto(address);
  await heading(page, "This preview is private");

  await untilState("hibernated");
  const connected = page.waitForEvent("console", (message) => message.text().includes("[vite] connected"));
  await page.goto(link);
  await heading(page, "first");
  assert.equal(page.url(), address);
  assert.equal(await page.evaluate("document.cookie"), "");

  // The mark is lost if the page loads again, so the change below is a hot one.
  await connected;
  await page.evaluate("window.mark = true");
  await api("PUT", "/fs?path=/app/text.js", 'export const text = "second";');
  await heading(page, "second");

  // The tab is open and chatters on its socket as Vite's pings do, only faster.
  await page.evaluate(async () => {
    const hot = (await import("/@vite/client")).createHotContext("/chatter");
    setInterval(() => hot.send("chatter"), 100);
  });
  await api("PATCH", "/lifecycle", { idle_timeout_seconds: 2 });
  await untilState("hibernated");
  await api("PATCH", "/lifecycle", { idle_timeout_seconds: 0 });
  await page.waitForTimeout(1000); // Ten messages' worth.
  assert.equal((await api("GET", "")).state, "hibernated");
  await api("PUT", "/fs?path=/app/text.js", 'export const text = "third";');
  await heading(page, "third");
  assert.equal(await page.evaluate("window.mark"), true);

  await api("POST", "/hibernate");
  await page.reload();
  await heading(page, "third");
  assert.equal((await api("GET", "/lifecycle")).last_wake.request, "GET / on port 5173");

  // The hook makes the wake outlast the hold, until the test has seen the page.
  const hold = Number(process.env.HOLD_SECONDS);
  await api("PATCH", "/lifecycle", { after_wake: { cmd: `sleep ${hold + 3}`, timeout_seconds: 300 } });
  await api("POST", "/hibernate");
  await page.reload();
  await heading(page, "Waking up");
  await heading(page, "third");
  await api("PATCH", "/lifecycle", { after_wake: {}, persistent: false });

  const tab = await page.context().browser().newPage({ viewport: page.viewportSize() });
  await tab.goto(await linkTo(4000));
  await heading(tab, "The app is not ready yet");
  await tab.close();
  await api("POST", "/stop");
  await page.goto(address);
  await heading(page, "This app is not running");
  await api("DELETE", "");
  await page.reload();
  await heading(page, "No such preview");
});
