// Every page of the dashboard, empty and full.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { api, call, heading, inspect, step, until, untilState } from "../browser.js";
import { fillIn, follow, hostile, origin, press, rowOf, sees, signIn, tableRow, typeInTerminal, withDashboard } from "./shared.js";

const site = (method, path, body) => api(method, path, body, "site");
const tabs = ["Overview", "Logs", "Terminal", "Files", "Services", "Ports", "Clocks", "Schedules", "Releases", "Usage", "Copies"];

await withDashboard(async (page) => {
  async function openTab(name) {
    await follow(page.locator(".tabs"), name);
    await page.locator(".tabs [aria-current]", { hasText: name }).waitFor();
  }
  async function check(name) {
    assert.equal(await page.locator("main img, main b").count(), 0);
    await sees(page.locator("header"), "Workspace default");
    await inspect(page, name);
  }

  await step("signing in from the root", async () => {
    await signIn(page, "wrong");
    await sees(page, "That key is not valid.");
    await inspect(page, "sign in");
    await signIn(page, ` ${process.env.ROUSE_API_KEY} `);
    await sees(page, "There are no sandboxes yet.");
    await check("list empty");
  });

  await step("creating a sandbox with the keyboard alone", async () => {
    const tabTo = async (target) => {
      for (let presses = 0; !(await target.evaluate((own) => own === document.activeElement)); presses++) {
        assert.ok(presses < 40);
        await page.keyboard.press("Tab");
      }
    };
    await tabTo(page.getByRole("link", { name: "Create the first one" }));
    await page.keyboard.press("Enter");
    await heading(page, "New sandbox");
    await check("create empty");
    await tabTo(page.getByLabel("Name", { exact: true }));
    await page.keyboard.type("site");
    await tabTo(page.getByRole("button", { name: "Add a service" }));
    await page.keyboard.press("Enter");
    await page.keyboard.type("web");
    await page.keyboard.press("Tab");
    await page.keyboard.insertText("echo the app >/home/index.html; exec httpd -f -p 8000 -h /home");
    await tabTo(page.getByRole("button", { name: "Add a port" }));
    await page.keyboard.press("Enter");
    await page.keyboard.type("8000");
    await fillIn(page, { Labels: `note = ${hostile}\r\nteam=shop`, Environment: "GREETING=hello", "Memory, MB": "128", "Idle time": "soon" });
    await page.keyboard.press("Enter");
    await sees(page, "must be a time such as");
    await check("create full");
    await fillIn(page, { "Idle time": "1 H 30 min" });
    await page.keyboard.press("Enter");
    await heading(page, "site");
    const made = await site("GET", "");
    assert.deepEqual([made.metadata.note, made.ports[0].port, made.services[0].name, (await site("GET", "/lifecycle")).idle_timeout_seconds], [hostile, 8000, "web", 5400]);
  });

  await step("looking wakes nothing", async () => {
    await press(page, "Hibernate");
    await sees(page, "wakes on request");
    const ready = {
      Overview: "asked for", Logs: "Live.", Terminal: "The sandbox is hibernated. Opening, typing in or ending a terminal wakes it.", Files: "changing its files wakes it.", Services: "httpd",
      Ports: "8000-", Clocks: "Save the clocks", Schedules: "It has no schedules.", Releases: "It has had no deploy.", Usage: "Stored now", Copies: "It has no forks.",
    };
    for (const tab of tabs) {
      await openTab(tab);
      await sees(page, ready[tab]);
      if (process.env.ROUSE_TEST_SCREENSHOTS) await check(`${tab} empty`);
    }
    assert.equal((await site("GET", "")).epoch, 1);
    await until("its memory is compacted", async () => (await call("GET", `/v1/hosts/${(await site("GET", "")).host}/savings`)).compacted_bytes > 0);
    await follow(page, "Hosts");
    await sees(page, "128 MB, which 1 hibernated or stopped sandbox would reserve");
    await sees(page, /^[\d.]+ MB by compacting/);
    await tableRow(page, "alive").waitFor();
    await check("hosts");
    await page.goto(`${origin}/dashboard/sandboxes/site/terminal`);
  });

  await step("the terminal, which outlasts a sleep and a visit elsewhere", async () => {
    await press(page, "Open a terminal");
    await typeInTerminal(page, `mark=$((6 * 7)); echo $GREETING-$mark '${hostile}'`, "hello-42");
    await page.locator(".xterm").waitFor();
    await check("Terminal full");
    await site("POST", "/hibernate");
    await typeInTerminal(page, "echo woke-$mark", "woke-42");
    await page.keyboard.press("Shift+Tab");
    assert.equal(await page.evaluate("document.activeElement.textContent"), "End the shell");
    await page.route("**/third-party/**", (route) => route.fulfill({ status: 404 })); // As after a plain go build.
    await page.reload();
    await press(page, "Open a terminal");
    await typeInTerminal(page, "echo plain-$mark", "plain-42");
    await check("Terminal plain");
    await press(page, "End the shell");
    await sees(page, "The shell has ended");
  });

  await step("files", async () => {
    await site("POST", "/exec", { cmd: "printf odd > /home/$(printf 'caf\\351')" });
    await site("POST", "/pause");
    await openTab("Files");
    await fillIn(page, { Folder: "/home" });
    await press(page, "Show files");
    const file = { name: "<b>a b&c#.bin", mimeType: "application/octet-stream", buffer: randomBytes(300_000) };
    const [chooser] = await Promise.all([page.waitForEvent("filechooser"), press(page, "Upload")]);
    await chooser.setFiles(file);
    for (const [name, bytes] of [[file.name, file.buffer], ["caf", Buffer.from("odd")]]) {
      const [download] = await Promise.all([page.waitForEvent("download"), press(tableRow(page, name), "Download")]);
      assert.ok(bytes.equals(await readFile(await download.path())));
    }
    await press(page, "New folder");
    await tableRow(page, "made/").waitFor();
    await check("Files full");
    await press(page, "made/");
    await sees(page, "This folder is empty.");
    await press(page, "Up");
    await press(tableRow(page, "caf"), "Delete");
    await tableRow(page, "caf").waitFor({ state: "detached" });
  });

  await step("services and their logs", async () => {
    await site("PUT", "/services/talker", { cmd: "sleep 1000", env: { KEPT: "kept" } });
    await openTab("Services");
    await press(tableRow(page, "talker"), "Edit");
    await until("the form has the service", async () => (await page.getByLabel("Command").inputValue()) === "sleep 1000");
    await fillIn(page, { Command: `printf '\\033[31m%s\\n' '${hostile}' >&2; touch /said; exec tail -f /said` });
    await press(page, "Save the service");
    await sees(tableRow(page, "tail -f"), /^running$/);
    assert.equal((await site("GET", "")).services[0].env.KEPT, "kept");
    await check("Services full");
    await openTab("Logs");
    await sees(page.getByRole("log"), hostile);
    await site("POST", "/exec", { cmd: "echo a later line >> /said" });
    await sees(page.getByRole("log"), "a later line");
    await check("Logs full");
  });

  await step("ports and share links", async () => {
    await openTab("Ports");
    await press(page, "Make a share link");
    const visitor = await page.context().newPage();
    await visitor.goto(await page.locator("code.whole").innerText());
    await sees(visitor, "the app");
    await check("Ports full");
    await press(page, "Revoke");
    await sees(page, "The link is revoked.");
    await visitor.reload();
    await heading(visitor, "This link was revoked");
    await press(tableRow(page, "8000-"), "Make public");
    await sees(tableRow(page, "8000-"), /^public$/);
    await visitor.reload();
    await sees(visitor, "the app");
    await visitor.close();
  });

  await step("clocks and schedules", async () => {
    await site("PATCH", "/lifecycle", { deadline_seconds: 86_400 });
    const { deadline_at } = await site("GET", "");
    await openTab("Clocks");
    await fillIn(page, { "Idle time": "10m" });
    await press(page, "Save the clocks");
    await sees(page, /^sleeps in 9 min/);
    assert.equal((await site("GET", "")).deadline_at, deadline_at);
    await check("Clocks full");
    await openTab("Schedules");
    await fillIn(page, { Name: "nightly", When: "never", Command: "date" });
    await press(page, "Save the schedule");
    await sees(page.locator("form .error"), "cron");
    await fillIn(page, { When: "0 3 * * *" });
    await press(page, "Save the schedule");
    await tableRow(page, "nightly").waitFor();
    await check("Schedules full");
    await press(page, "Remove");
    await sees(page, "It has no schedules.");
  });

  await step("releases and usage", async () => {
    for (const name of ["one", "two"]) await site("POST", "/deploy", { service: { name: "web", cmd: `echo ${name} >/home/index.html; exec httpd -f -p 8000 -h /home` }, port: 8000, metadata: { commit: name } });
    await openTab("Releases");
    await sees(tableRow(page, "commit=two"), "live");
    await check("Releases full");
    await press(page, "Roll back");
    await sees(tableRow(page, "commit=one"), "live");
    await openTab("Usage");
    await until("all three are plotted", async () => (await page.locator(".plot polyline").count()) === 3);
    await check("Usage full");
  });

  await step("snapshots and forks", async () => {
    await openTab("Copies");
    await fillIn(page, { "Snapshot's name": hostile });
    await press(page, "Take a snapshot");
    await press(page, "Fork");
    await press(page, "Promote");
    await sees(page, ", promoted");
    await check("Copies full");
    await follow(tableRow(page, hostile), "Create a sandbox");
    await heading(page, "New sandbox");
    await fillIn(page, { Name: "copy" });
    await press(page, "Create");
    await heading(page, "copy");
    assert.equal(await api("GET", "/fs?path=/said", undefined, "copy"), "a later line\n");
    await press(page, "Delete");
    await sees(page.locator(".status"), "asked for");
    await follow(page, "Sandboxes");
    await site("PATCH", "/lifecycle", { idle_timeout_seconds: 1 });
    await untilState("hibernated", "site");
    await sees(rowOf(page, "site"), "wakes on request");
    await sees(page, /^2 from hibernated, median/);
    await rowOf(page, "site").locator('.timeline .hibernated[title*="(idle"]').waitFor({ state: "attached" });
    await check("list full");
    await follow(page, "site");
    await sees(page.locator("#history"), "idle: no activity");
    await sees(page, hostile);
    await check("Overview full");
  });

  await step("templates, keys and quotas", async () => {
    await follow(page, "Templates");
    await tableRow(page, "base").waitFor();
    await fillIn(page, { Name: "tiny" });
    await page.getByLabel("Or an archive").setInputFiles({ name: "root.tar", mimeType: "application/x-tar", buffer: execFileSync("tar", ["-c", "-C", "/", "etc/passwd"]) });
    await press(page, "Add the template");
    await tableRow(page, "tiny").waitFor();
    await check("templates");
    await press(tableRow(page, "tiny"), "Remove");
    await tableRow(page, "tiny").waitFor({ state: "detached" });

    await follow(page, "Keys");
    await sees(page, "There is only the key");
    if (process.env.ROUSE_TEST_SCREENSHOTS) await check("keys empty");
    await fillIn(page, { Name: "ci", Workspace: "Shop" });
    await press(page, "Make a key");
    const key = await page.locator("code.whole").innerText();
    await tableRow(page, "shop").waitFor();
    await check("keys full");

    await follow(page, "Quotas");
    await heading(page, "Of the workspace default");
    await fillIn(page, { Workspace: "shop" });
    await press(page, "Show");
    await heading(page, "Of the workspace shop");
    await fillIn(page, { Sandboxes: "3" });
    await press(page, "Save the quotas");
    await page.getByRole("meter").waitFor();
    await check("quotas");
    assert.equal((await call("GET", "/v1/quotas", undefined, { key })).limits.sandboxes, 3);
    await follow(page, "Keys");
    await press(page, "Revoke");
    await sees(page, "There is only the key");
    await press(page, "Sign out");
    await heading(page, "Sign in");
  });

  await step("the reference's examples work as they are shown", async () => {
    await page.goto(`${origin}/v1/docs/`);
    await sees(page.locator("#create-sandbox"), "Default: 512.");
    await sees(page.locator("#create-sandbox"), "409 NAME_TAKEN");
    assert.equal((await page.request.get(await page.getByRole("link", { name: "openapi.json" }).evaluate((link) => link.href))).status(), 200);
    for (const example of await page.locator("pre").allInnerTexts()) execFileSync("sh", ["-c", example.replace("curl", "curl -sS --fail-with-body")]);
    await page.setViewportSize({ width: 375, height: 800 });
    assert.deepEqual(await page.evaluate(() => [...document.querySelectorAll("dt code, h3 span")].filter((name) => name.offsetHeight > 30).map((name) => name.textContent)), []);
    if (process.env.ROUSE_TEST_SCREENSHOTS) await inspect(page, "reference"); // It is so long that this takes axe-core many seconds.
  });
});
