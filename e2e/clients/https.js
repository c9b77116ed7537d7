import assert from "node:assert/strict";
import { api, linkTo, withPage } from "./browser.js";

const echo = (url) =>
  new Promise((resolve) => {
    const socket = new WebSocket(url);
    socket.onopen = () => socket.send("hi");
    socket.onmessage = (event) => resolve(event.data);
    socket.onerror = () => resolve("refused");
  });
const call = ([url, headers]) =>
  fetch(url, { method: "PUT", credentials: "include", headers: { "Content-Type": "application/json", ...headers }, body: "{}" })
    .then((response) => response.text(), () => "refused");

await withPage(async (page) => {
  const link = new URL(await linkTo(3000));
  const socket = `wss://${link.host}/ws`;
  link.pathname = "/hello";

  // In a frame on another site, with third-party cookies off.
  await page.goto(process.env.OTHER_SITE);
  await page.setContent(`<iframe src="${link}"></iframe>`);
  const frame = page.frames()[1];
  assert.equal(await frame.innerText("body"), "hello");
  assert.equal(await frame.evaluate(echo, socket), "1 hi");

  await page.goto(link.href);
  await page.evaluate(() => (document.cookie = "own=kept"));
  const seen = await page.evaluate(() => fetch("/request").then((response) => response.json()));
  assert.deepEqual(seen.header.Cookie, ["own=kept"]);
  assert.equal(await page.evaluate(echo, socket), "1 hi");

  // A preflighted call to another private port, by header and then by that port's own cookie.
  const other = await api("POST", "/preview-token", { port: 4000 });
  const cors = new URL("/cors", other.url).href;
  assert.equal(await page.evaluate(call, [cors]), "refused");
  assert.equal(await page.evaluate(call, [cors, { "X-Rouse-Token": other.token }]), "PUT");
  await page.goto(other.url.replace("/?", "/hello?"));
  await page.goto(link.href);
  assert.equal(await page.evaluate(call, [cors]), "PUT");

  // Another sandbox's page can neither use those cookies nor replace them.
  await page.goto(process.env.NEIGHBOUR);
  assert.equal(await page.evaluate(echo, socket), "refused");
  assert.equal(await page.evaluate(call, [cors]), "refused");
  await page.evaluate((domain) => {
    for (const name of ["rouse_token", "__Host-rouse_token"]) document.cookie = `${name}=planted; Domain=${domain}; Secure; Path=/`;
  }, link.hostname.replace(/^[^.]*\./, ""));
  await page.goto(`${link.origin}/request`);
  assert.deepEqual(JSON.parse(await page.innerText("pre")).header.Cookie, ["own=kept"]);
});
