// The browsers, and what every visit to the page must satisfy.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join, resolve } from "node:path";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

/** @type {(name: string, variable: string) => string} */
function findProgram(name, variable) {
  const onPath = process.env.PATH?.split(delimiter).map((folder) => join(folder, name));
  const path = process.env[variable] ?? onPath?.find(existsSync);
  assert.ok(path, `put ${name} on the PATH, or set ${variable}`);
  return path;
}

/** An ordinary Firefox, driven through WebDriver BiDi by the Playwright that firefox/install.sh installs. */
export function startFirefox() {
  // With no names and no proxy, no background service can reach anything.
  const firefoxUserPrefs = {
    "network.dns.disabled": true,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": false,
    "network.connectivity-service.enabled": false,
    "dom.push.connection.enabled": false,
    "toolkit.telemetry.enabled": false,
  };
  const executablePath = findProgram("firefox-esr", "FIREFOX");
  const installed = resolve(process.env.CARGO_TARGET_DIR ?? "target", "npm-firefox/node_modules/playwright-core");
  /** @type {typeof import("playwright-core")} */
  const { firefox } = createRequire(import.meta.url)(installed);
  return firefox.launch({ channel: "moz-firefox", executablePath, firefoxUserPrefs });
}

export function startBrowser() {
  const executablePath = findProgram("chromium", "CHROMIUM");
  const args = ["gpu", "quic", "background-networking", "component-update", "sync"].map((name) => `--disable-${name}`);
  return chromium.launch({ executablePath, args });
}

/**
 * Opens a page for `use`. It fails on a request to another origin, and on any error in the console, a breach of the
 * content security policy included, unless that is `expected`.
 *
 * With INSPECTOR_SOURCE set to graph-server/inspector, the page's files come from there, which spares a build.
 * @param {import("playwright-core").Browser} browser
 * @param {string} url
 * @param {(page: Page) => Promise<unknown>} use
 * @param {import("playwright-core").BrowserContextOptions & {expected?: RegExp}} options
 */
export async function visit(browser, url, use, { expected, ...options } = {}) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, locale: "en-US", ...options });
  /** @type {string[]} */
  const faults = [];
  const checkHost = (/** @type {string} */ asked) => new URL(asked).host === new URL(url).host || faults.push(asked);
  page.on("request", (request) => checkHost(request.url()));
  page.on("websocket", (socket) => checkHost(socket.url()));
  page.on("pageerror", (error) => faults.push(`${error.stack}`));
  page.on("console", (line) => line.type() === "error" && !expected?.test(line.text()) && faults.push(line.text()));
  page.setDefaultTimeout(30_000);
  const source = process.env.INSPECTOR_SOURCE;
  if (source) {
    await page.route("**/inspector/assets/**", (route) =>
      route.fulfill({ path: join(source, route.request().url().split("/assets/")[1]) }),
    );
  }
  try {
    await page.goto(url);
    await use(page);
  } catch (error) {
    console.error(faults, await page.locator("body").innerText());
    throw error;
  } finally {
    await page.close();
  }
  assert.deepEqual(faults, []);
}

/** Waits until something that matches has this text. @type {(page: Page, selector: string, text?: string | RegExp) => Promise<void>} */
export const sees = (page, selector, text) => page.locator(selector, { hasText: text }).first().waitFor();

/** @type {(page: Page, selector: string, text?: string | RegExp) => Promise<void>} */
export const seesNo = (page, selector, text) =>
  page.locator(selector, { hasText: text }).first().waitFor({ state: "hidden" });

/** @type {(page: Page, name: string) => Promise<void>} */
export const press = (page, name) => page.getByRole("button", { name, exact: true }).first().click();

/** @type {(page: Page) => import("playwright-core").Locator} */
export const messageBox = (page) => page.getByLabel("Message", { exact: true });

/** @type {(page: Page, text: string) => Promise<void>} */
export async function say(page, text) {
  await messageBox(page).fill(text);
  await page.keyboard.press("Enter");
}

/** @type {(page: Page, name: string) => Promise<void>} */
export const openTab = (page, name) => page.getByRole("tab", { name }).click();

/** @type {(page: Page, status: string) => Promise<void>} */
export const becomes = (page, status) => sees(page, ".header .badge", status);
