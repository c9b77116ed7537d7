import { api, linkTo, withPage } from "./browser.js";

await withPage(async (page) => {
  await page.goto(await linkTo(8888));
  await page.locator('.jp-LauncherCard[data-category="Console"]').first().click();
  const run = async (code, output) => {
    await page.locator(".jp-CodeConsole-promptCell .cm-content").fill(code);
    await page.keyboard.press("Shift+Enter");
    await page.locator(".jp-OutputArea-output", { hasText: output }).waitFor();
  };
  await page.locator(".jp-CodeConsole-banner", { hasText: "IPython" }).waitFor();
  await run("x = 6 * 7; x", "42");

  await api("POST", "/hibernate");
  await run("x * 101", "4242");
});
