import assert from "node:assert/strict";
import { api, heading, linkTo, untilState, withPage } from "./browser.js";

await withPage(async (page) => {
  const connected = page.waitForEvent("console", (message) => message.text().includes("[HMR] connected"));
  await page.goto(await linkTo(3000));
  await connected;
  await page.evaluate("window.mark = true");
  await page.getByRole("button", { name: "Count" }).click();
  await heading(page, "clicks: 1");
  await api("POST", "/exec", { cmd: "sed -i s/clicks:/presses:/ /app/app/page.js" });
  await heading(page, "presses: 1");

  await api("PATCH", "/lifecycle", { idle_timeout_seconds: 6 });
  await untilState("hibernated");
  await page.getByRole("button", { name: "Count" }).click();
  await heading(page, "presses: 2");

  // An action's answer comes partly over the hot-reload socket, which has to outlive every restore.
  for (const presses of [3, 4, 5, 6]) {
    await api("POST", "/hibernate");
    await page.getByRole("button", { name: "Count" }).click();
    await heading(page, `presses: ${presses}`);
  }
  assert.equal(await page.evaluate("window.mark"), true);
});
