// The pages that a visitor gets in place of an app. Both edges hold a request for one second.
import assert from "node:assert/strict";
import { api, call, heading, inspect, step, until, untilState, withPage } from "./browser.js";

const edges = { own: [process.env.ROUSE_URL, process.env.SANDBOX], custom: [process.env.CUSTOM_URL, process.env.CUSTOM_SANDBOX] };
const originOf = ([url, id], port = "3000-") => `http://${port}${id}.localhost:${new URL(url).port}`;
const origin = originOf(edges.own);
const sees = (page, text) => page.getByText(text).first().waitFor();
const spins = (page) => page.locator(".turning").isVisible();

async function post(page, path) {
  await page.evaluate((action) => document.body.appendChild(Object.assign(document.createElement("form"), { method: "POST", action })).submit(), origin + path);
  await page.waitForURL(origin + path);
}

await withPage(async (page, newPage) => {
  await step("an app that is starting, and a page that has given up", async () => {
    await page.goto(`${process.env.ROUSE_URL}/livez`);
    await post(page, "/form");
    await sees(page, "What you sent has not reached the app. Reload the page to send it again.");
    assert.equal(await spins(page), false);
    await inspect(page, "visitor form not sent");
    await page.evaluate(() => sessionStorage.setItem("rouse-retry", JSON.stringify({ since: Date.now() - 601_000, last: Date.now() })));
    await page.goto(origin);
    await sees(page, "This page has stopped trying.");
    assert.equal(await spins(page), false);
    await inspect(page, "visitor given up");
    await page.reload();
    await heading(page, "The app is not ready yet");
    assert.doesNotMatch(await page.innerText("body"), /port|sandbox/i);
    await until("it spins", () => spins(page));
    await page.goto("about:blank");
  });

  await step("the waiting page lands at an address with a fragment", async () => {
    const visits = [];
    for (const [name, edge] of Object.entries(edges)) {
      for (const javaScriptEnabled of [true, false]) {
        const tab = await newPage({ javaScriptEnabled });
        await tab.goto(`${originOf(edge)}/hello?a=1:30&b=2#part`);
        await heading(tab, name === "own" ? "The app is not ready yet" : "Ours: not_listening");
        visits.push([tab, `${originOf(edge)}/hello?a=1:30&b=2${javaScriptEnabled ? "#part" : ""}`]);
      }
    }
    for (const [url, id] of Object.values(edges)) await call("PUT", `/v1/sandboxes/${id}/services/app`, { cmd: "exec /app" }, { url });
    for (const [tab, address] of visits) {
      await sees(tab, /^hello$/);
      assert.equal(tab.url(), address);
      await tab.context().close();
    }
  });

  await step("a redirect to 127.0.0.1 is turned back", async () => {
    await page.goto(`${origin}/answer?status=302&Location=http://127.0.0.1:3000/hello`);
    assert.equal(page.url(), `${origin}/hello`);
  });

  await step("a WebSocket that is closed around a sleep", async () => {
    const open = () => page.evaluate(() => new Promise((opened) => ((window.socket = new WebSocket(`ws://${location.host}/ws?closes`)).onopen = () => opened())));
    const close = () => page.evaluate(() => new Promise((closed) => {
      window.socket.onclose = ({ code }) => closed(code);
      window.socket.close(1000);
    }));
    let closes = 0;
    for (const [action, state] of [["pause", "paused"], ["hibernate", "hibernated"]]) {
      for (const during of [false, true]) {
        await open();
        const asleep = api("POST", `/${action}`);
        if (!during) await asleep;
        assert.equal(await close(), 1000);
        await asleep;
        await untilState(state);
        await api("POST", "/wake");
        closes++;
        await until(`the app has seen ${closes} closes`, async () => (await page.evaluate("fetch('/seen').then((r) => r.json())"))["closed with 1000"] === closes);
      }
    }
  });

  await step("a form that is cut says that it may have arrived", async () => {
    const posted = post(page, "/slow?ms=600000&id=cut");
    await until("it is in flight", async () => (await api("GET", "/lifecycle")).awake_because.some(({ reason }) => reason === "requests_in_flight"));
    await api("POST", "/pause");
    await posted;
    await heading(page, "Your request was cut short");
    await sees(page, "may have reached the app");
    await inspect(page, "visitor cut");
    await post(page, "/exit");
    await heading(page, "The app did not answer");
    await sees(page, "may have reached the app");
    await inspect(page, "visitor no answer");
  });

  await step("addresses that lead to no app", async () => {
    await api("PATCH", "/lifecycle", { persistent: false });
    await api("POST", "/stop");
    for (const [address, title] of [
      [originOf(edges.own, ""), "This address is missing its port"], [originOf(edges.own, "5432-"), "This address has no web page"],
      [origin, "This app is not running"], [originOf([process.env.ROUSE_URL, crypto.randomUUID()]), "No such preview"],
    ]) {
      await page.goto(address);
      await heading(page, title);
      assert.equal(await spins(page), false);
      await inspect(page, `visitor ${title}`);
    }
  });
});
