// Share links, under each set of rules that a browser has for cookies.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { call, heading, inspect, step, withPage } from "./browser.js";

const { ROUSE_URL, SANDBOX, TLS_PORT, LOCAL_URL, LOCAL_SANDBOX } = process.env;
// Each has the app's origin, another site's, the API and the sandbox.
const kinds = {
  https: [`https://3000-${SANDBOX}.preview.test:${TLS_PORT}`, `https://other.example:${TLS_PORT}`, ROUSE_URL, SANDBOX],
  localhost: [`http://3000-${LOCAL_SANDBOX}.localhost:${new URL(LOCAL_URL).port}`, `https://other.example:${TLS_PORT}`, LOCAL_URL, LOCAL_SANDBOX],
  plain: [`http://3000-${SANDBOX}.preview.test:${new URL(ROUSE_URL).port}`, `http://1-other.localhost:${new URL(LOCAL_URL).port}`, ROUSE_URL, SANDBOX],
};
const sees = (page, text) => page.getByText(text).first().waitFor();

async function submit(page, action) {
  await page.evaluate((action) => document.body.appendChild(Object.assign(document.createElement("form"), { method: "POST", action })).submit(), action);
  await page.waitForURL(action);
}

await withPage(async (_, newPage) => {
  for (const [kind, [origin, site, url, id]] of Object.entries(kinds)) {
    const api = (method, path, body) => call(method, `/v1/sandboxes/${id}${path}`, body, { url });
    const token = (fields) => api("POST", "/preview-token", { port: 3000, ...fields });
    await api("PUT", "/ports/3000", {});
    const page = await newPage();
    const answer = (fields) => `${origin}/answer?${new URLSearchParams({ "Content-Type": "text/html", body: "the app", ...fields })}`;
    const follow = ({ token }) => page.goto(`${origin}/hello?rouse_token=${token}`);
    const check = (name) => kind === "https" && inspect(page, `visitor ${name}`);

    await step(`${kind}: the page says why a link does not work`, async () => {
      await page.goto(origin);
      await heading(page, "This preview is private");
      await check("private");
      await follow(await token({ port: 4000 }));
      await heading(page, "This link is for another port");
      await check("other port");
      const revoked = await token();
      await follow({ token: revoked.token.slice(0, -3) });
      await heading(page, "This link does not open this address");
      await check("cut link");
      for (const [link, path] of [[revoked, `/${revoked.id}`], [await token(), ""]]) {
        await follow(link);
        await sees(page, "hello");
        await api("DELETE", `/preview-token${path}`);
        await page.reload();
        await heading(page, "This link was revoked");
      }
      await check("revoked");
      let short;
      for (let ttl_seconds = 2; (await page.innerText("body")) !== "hello"; ttl_seconds *= 2) await follow((short = await token({ ttl_seconds })));
      await setTimeout(Date.parse(short.expires_at) - Date.now() + 50);
      await page.reload();
      await heading(page, "This link has expired");
      await check("expired");
    });

    await step(`${kind}: a shorter link does not replace a longer one`, async () => {
      await follow(await token());
      const short = await token({ ttl_seconds: 600 });
      await follow(short);
      await api("DELETE", `/preview-token/${short.id}`);
      await page.reload();
      await sees(page, "hello");
    });

    await step(`${kind}: Clear-Site-Data clears the app's cookies and storage`, async () => {
      await page.goto(answer({ "Set-Cookie": "session=1; Path=/; HttpOnly" }));
      await page.evaluate('localStorage.kept = 1; document.cookie = "own=1"');
      await page.goto(answer({ "Clear-Site-Data": '"*"' }));
      await page.goto(`${origin}/request`);
      assert.equal(JSON.parse(await page.innerText("pre")).header.Cookie, undefined);
      if (kind !== "plain") assert.equal(await page.evaluate("localStorage.length"), 0); // A browser obeys it only from a secure origin.
    });

    await step(`${kind}: a form with Origin: null`, async () => {
      await page.goto(answer({ "Referrer-Policy": "no-referrer" }));
      await submit(page, `${origin}/cors`);
      await sees(page, /^POST$/);
      await page.goto(answer({ body: '<meta name="referrer" content="no-referrer">page' }));
      await submit(page, `${origin}/cors`);
      await sees(page, kind === "plain" ? "referrer policy same-origin" : /^POST$/);
      if (kind === "plain") await inspect(page, "visitor hidden origin");
    });

    await step(`${kind}: a web manifest`, async () => {
      const manifest = async (attribute) => {
        await page.goto(answer({ body: `<link rel="manifest" href="/hello" ${attribute}>page` }));
        const [response] = await Promise.all([page.waitForResponse("**/hello"), (await page.context().newCDPSession(page)).send("Page.getAppManifest")]);
        return response.status();
      };
      assert.equal(await manifest(""), 401);
      assert.equal(await manifest('crossorigin="use-credentials"'), 200);
    });

    await step(`${kind}: only the site of a sign-on can post back`, async () => {
      await page.goto(site);
      await submit(page, `${origin}/cors`);
      await heading(page, "Another site sent you here with a form");
      await sees(page, "What you sent has not reached the app.");
      await check("other site");
      await page.goto(answer({ status: 302, Location: site })); // An open redirect is no sign-on.
      await submit(page, `${origin}/cors`);
      await heading(page, "Another site sent you here with a form");
      await api("PUT", "/fs?path=/sign-on", `${site}/authorize?redirect_uri=${encodeURIComponent(`${origin}/cors`)}`);
      await page.goto(`${origin}/sign-on`);
      await submit(page, `${origin}/cors`);
      await sees(page, kind === "plain" ? "come back by a redirect" : /^POST$/);
      // A sign-on page that hides its origin reaches only the path that the app has named.
      for (const [path, text] of kind === "plain" ? [] : [["/cors", /^POST$/], ["/hello", "Another site sent you here"]]) {
        await page.goto(site);
        await page.evaluate(() => document.head.append(Object.assign(document.createElement("meta"), { name: "referrer", content: "no-referrer" })));
        await submit(page, origin + path);
        await sees(page, text);
      }
    });

    await step(`${kind}: a frame on another site`, async () => {
      const visitor = await newPage();
      await visitor.goto(`http://localhost:${new URL(LOCAL_URL).port}/livez`);
      await visitor.setContent(`<iframe src="${origin}/hello?rouse_token=${(await token()).token}"></iframe>`);
      await sees(visitor.frameLocator("iframe"), kind === "plain" ? "open it in a tab of its own" : "hello");
      await visitor.context().close();
    });
    await page.context().close();
  }
});
