// The parts of the dashboard that depend on the scheme, over HTTPS and HTTP/2.
import assert from "node:assert/strict";
import { api } from "../browser.js";
import { create, follow, press, rowOf, sees, signIn, typeInTerminal, withDashboard } from "./shared.js";

await withDashboard(async (page) => {
  await signIn(page);
  await sees(page, "There are no sandboxes yet.");
  assert.equal(await page.evaluate("performance.getEntriesByType('navigation')[0].nextHopProtocol"), "h2");
  await create({ name: "site", ports: [{ port: 8000 }], services: [{ name: "web", cmd: "echo started; echo the app >/home/index.html; exec httpd -f -p 8000 -h /home" }] });
  await api("POST", "/hibernate", undefined, "site");
  const [preview] = await Promise.all([page.context().waitForEvent("page"), follow(rowOf(page, "site"), ":8000")]);
  await sees(preview, "the app");
  await preview.close();
  await sees(page, "1 from hibernated");
  await follow(page, "site");
  await follow(page, "Logs");
  await sees(page.getByRole("log"), "started");
  await follow(page, "Terminal");
  await press(page, "Open a terminal");
  await typeInTerminal(page, "echo $((6 * 7))", "42");
  await follow(page, "Files");
  await press(page, "Show files");
  await press(page, "home/");
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download")]);
  assert.equal((await (await download.createReadStream()).toArray()).join(""), "the app\n");
});
