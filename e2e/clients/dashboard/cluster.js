// The dashboard of a cluster, in which one host is drained and another is lost.
import assert from "node:assert/strict";
import { ask, inspect, step } from "../browser.js";
import { follow, press, rowOf, sees, signIn, tableRow, withDashboard } from "./shared.js";

await withDashboard(async (page) => {
  await signIn(page);

  await step("a drain's progress", async () => {
    await follow(page, "Hosts");
    const host = tableRow(page, process.env.DRAINED_HOST);
    await ask("stop storage"); // This holds the drain up.
    await press(host, "Drain");
    await sees(host, "1 sandbox and 0 snapshots left");
    await host.getByRole("progressbar").waitFor();
    await inspect(page, "hosts draining");
    await ask("start storage");
    await sees(host, /^drained$/);
    await press(host, "Undrain");
    await sees(host, /^alive$/);
  });

  await step("a lost host", async () => {
    await follow(page, "Sandboxes");
    const row = rowOf(page, "lost");
    await sees(row, "stays awake");
    await ask("cut the power");
    await sees(row, /^failed$/);
    await sees(row.locator(".trouble"), /host/);
    await sees(row, /^deleted in 1 h/);
    assert.doesNotMatch(await row.innerText(), /wakes on request|stays awake/);
    await follow(page, "lost");
    await sees(page.locator("#history"), "its host was lost");
    await inspect(page, "Overview lost");
    await follow(page, "Hosts");
    await sees(tableRow(page, process.env.LOST_HOST), /^lost$/);
    await sees(page, "2 of 3 hosts");
    await inspect(page, "hosts lost");
    await press(tableRow(page, process.env.LOST_HOST), "Remove");
    await sees(page, "2 of 2 hosts");
  });
});
