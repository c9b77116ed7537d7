// A workspace with many sandboxes, of which the page only ever reads one page.
import assert from "node:assert/strict";
import { inspect, step } from "../browser.js";
import { press, rowOf, sees, signIn, withDashboard } from "./shared.js";

const count = Number(process.env.COUNT), name = (n) => `app-${String(n).padStart(6, "0")}`;

await withDashboard(async (page) => {
  const rows = page.locator("#sandboxes li");
  const shows = async (n, length) => {
    await rows.first().getByText(name(n)).waitFor();
    assert.equal(await rows.count(), length);
  };
  await step("the newest page", async () => {
    await signIn(page);
    await shows(count - 1, 25);
    await sees(page, `${count.toLocaleString("en")} hibernated`);
  });
  await inspect(page, "list many");
  await step("paging", async () => {
    await press(page, "Older");
    await shows(count - 26, 25);
    await press(page, "Newer");
    await shows(count - 1, 25);
  });
  await step("a search that finds only the oldest", async () => {
    await page.getByLabel("Search").fill("team=shop APP-000000");
    await shows(0, 1);
  });
  await step("a search with two pages, which its address keeps", async () => {
    await page.getByLabel("Search").fill("blog app-0000");
    await shows(99, 25);
    await page.reload();
    await shows(99, 25);
    await press(page, "Older");
    await shows(49, 25);
    await sees(rowOf(page, name(49)).locator(".trouble"), /host/); // Nobody answers for the simulated one.
  });
});
