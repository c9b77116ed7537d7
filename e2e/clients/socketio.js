// An open Socket.IO tab lets its app sleep, stays connected meanwhile, and wakes the app with its next message.
import assert from "node:assert/strict";
import { api, linkTo, untilState, withPage } from "./browser.js";

await withPage(async (page) => {
  await page.goto(await linkTo(3000));
  await page.evaluate(() => new Promise((upgraded) => {
    window.pings = 0;
    window.socket = window.io();
    window.socket.io.on("ping", () => window.pings++);
    window.socket.io.engine.on("upgrade", () => upgraded());
  }));
  for (const [idle_action, state] of [["hibernate", "hibernated"], ["pause", "paused"]]) {
    await api("PATCH", "/lifecycle", { idle_timeout_seconds: 2, idle_action });
    await untilState(state);
    await api("PATCH", "/lifecycle", { idle_timeout_seconds: 0 });
    // Seven of the host's pings outlast the time after which the client would give its server up.
    await page.waitForFunction((from) => window.pings > from + 7, await page.evaluate("window.pings"));
    assert.equal((await api("GET", "")).state, state);
    assert.equal(await page.evaluate("window.socket.timeout(60_000).emitWithAck('count')"), 1);
  }
});
