// Slow and broken links, to the server and to the model.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { becomes, messageBox, press, say, sees, seesNo, startBrowser, visit } from "./support/browser.js";
import { startPlayedModel } from "./support/played-model.js";
import { asking, serve, workspace } from "./support/programs.js";

/** @typedef {import("./support/browser.js").Page} Page */
/** @typedef {import("playwright-core").Route} Route */
/** @typedef {{thread: string, server: import("./support/programs.js").Served, model: Awaited<ReturnType<typeof startPlayedModel>>}} Scene */

const browser = await startBrowser();
after(() => browser.close());

/** A server of its own, so that no test gets another's request to the model. @type {(use: (page: Page, scene: Scene) => Promise<unknown>) => Promise<void>} */
async function inNewThread(use) {
  const model = await startPlayedModel();
  const folder = workspace('backend = { type = "state" }');
  const server = await serve(folder, ["deepgraph", "serve", "--port", "0", "--grace", "0s"], model.env);
  const { thread_id: thread } = await server.call("/threads", { metadata: { graph_id: "agent" } });
  const url = `${server.url}/inspector#thread=${thread}`;
  const expected = /net::ERR_|status of 50[234]/;
  await visit(browser, url, (page) => use(page, { thread, server, model }), { expected }).finally(server.stop);
}

/** The next request to a path, which waits for the test. @type {(page: Page, path: string) => Promise<{route: Promise<Route>}>} */
async function catchNext(page, path) {
  /** @type {(route: Route) => void} */
  let take = () => {};
  /** @type {Promise<Route>} */
  const route = new Promise((resolve) => {
    take = resolve;
  });
  await page.route(path, take, { times: 1 });
  return { route };
}

/** Checks, once the page has nothing left to send, what the thread holds. @type {(page: Page, scene: Scene, texts: string[], runs?: number) => Promise<void>} */
async function endsWith(page, { server, thread }, texts, runs = 1) {
  await sees(page, ".messages:not(.streamed) .message", texts.at(-1));
  await seesNo(page, ".unsent");
  assert.equal(await messageBox(page).inputValue(), "");
  assert.deepEqual(await page.locator(".messages:not(.streamed) .prose").allTextContents(), texts);
  assert.equal((await server.call(`/threads/${thread}/runs`)).length, runs);
}

test("on a slow link a message leaves the box at once, is shown as on its way, and goes once", () =>
  inNewThread(async (page, scene) => {
    const { route } = await catchNext(page, "**/runs");
    await say(page, "Pay Ada");
    assert.equal(await messageBox(page).inputValue(), "");
    await page.keyboard.press("Enter");
    await route;
    await sees(page, ".unsent", /^Sending: Pay Ada$/);
    await (await route).continue();
    (await scene.model.asked()).end("Paid.");
    await endsWith(page, scene, ["Pay Ada", "Paid."]);
  }));

/** @type {Record<string, (route: Route, page: Page) => Promise<unknown>>} */
const LOSSES = {
  "is lost": (route) => route.abort(),
  "is a proxy's timeout": (route) => route.fulfill({ status: 504 }),
  "is cut off by a reload": (_, page) => page.reload(),
};
for (const [fate, lose] of Object.entries(LOSSES)) {
  test(`a message whose reply ${fate} is not sent again`, () =>
    inNewThread(async (page, scene) => {
      const { route } = await catchNext(page, "**/runs");
      await say(page, "Pay Ada");
      const { run_id } = await (await (await route).fetch()).json();
      (await scene.model.asked()).end("Paid.");
      await scene.server.call(`/threads/${scene.thread}/runs/${run_id}/join`);
      await lose(await route, page);
      await endsWith(page, scene, ["Pay Ada", "Paid."]);
    }));
}

test("a message that is lost on its way goes when the link is back, and the notice goes too", () =>
  inNewThread(async (page, scene) => {
    const { route } = await catchNext(page, "**/runs");
    await say(page, "Pay Ada");
    await route;
    await page.route("**/*", (any) => any.abort());
    await (await route).abort();
    await sees(page, ".unsent", "Not confirmed yet");
    // The page's own check for the server fails too, and then another request is the first to get through.
    await page.waitForEvent("requestfailed", (request) => request.url().endsWith("/info"));
    await sees(page, ".notice", "cannot be reached");
    await page.route("**/info", () => {});
    await page.unroute("**/*");
    (await scene.model.asked()).end("Paid.");
    await seesNo(page, ".notice");
    await endsWith(page, scene, ["Pay Ada", "Paid."]);
  }));

test("a message to a running agent whose reply is lost is read once", () =>
  inNewThread(async (page, scene) => {
    await say(page, "Pay Ada");
    const first = await scene.model.asked();
    await page.getByPlaceholder("to the running agent").waitFor();
    const { route } = await catchNext(page, "**/inbox");
    await say(page, "And Bo");
    await (await route).fetch();
    await Promise.all([page.waitForResponse("**/inbox"), (await route).abort()]);
    first.end("Ada is paid.");
    (await scene.model.asked()).end("Bo too.");
    await endsWith(page, scene, ["Pay Ada", "Ada is paid.", "And Bo", "Bo too."]);
  }));

test("a message that is taken back returns whole, though the reply is lost", () =>
  inNewThread(async (page, { server, thread, model }) => {
    const text = `${"And Bo, ".repeat(50)}please`;
    await say(page, "Pay Ada");
    await model.asked();
    await page.getByPlaceholder("to the running agent").waitFor();
    await say(page, text);
    await sees(page, ".unread");
    const [{ run_id }] = await server.call(`/threads/${thread}/runs`);
    await press(page, "Cancel");
    await server.call(`/threads/${thread}/runs/${run_id}/join`);
    const { route } = await catchNext(page, "**/withdraw");
    await press(page, "Take back");
    await (await route).fetch();
    await (await route).abort();
    await page.waitForFunction(() => /** @type {HTMLTextAreaElement} */ (document.activeElement).value);
    assert.equal(await messageBox(page).inputValue(), text);
  }));

test("a new thread whose reply is lost is made once", () =>
  inNewThread(async (page, { server, thread }) => {
    const { route } = await catchNext(page, `${server.url}/threads`);
    await press(page, "New thread");
    await press(page, "Start");
    await (await route).fetch();
    await (await route).abort();
    await page.waitForURL((url) => !url.hash.includes(thread));
    assert.equal(await server.call("/threads/count", {}), 2);
  }));

test("a signal whose reply is lost is sent again with its key", async (context) => {
  const server = await serve(workspace(), ["conformance-server", "0", "--extra", "--db", "runs.db"]);
  context.after(server.stop);
  const use = async (/** @type {Page} */ page) => {
    const { route } = await catchNext(page, "**/signals");
    await page.getByLabel("The signal's value").fill("25");
    await press(page, "Send the signal");
    await (await route).fetch();
    const [again] = await Promise.all([page.waitForResponse("**/signals"), (await route).abort()]);
    assert.deepEqual(await again.json(), { duplicate: true });
  };
  await visit(browser, `${server.url}/inspector#thread=${await server.run("deposit", {})}`, use, { expected: /ERR_/ });
});

test("a view that failed during an outage is read again", () =>
  inNewThread(async (page, scene) => {
    await say(page, "Pay Ada");
    (await scene.model.asked()).end("Paid.");
    await becomes(page, "done");
    await page.route("**/api/state?*", (route) => route.fulfill({ status: 503 }));
    await page.reload();
    await sees(page, ".problem", "503");
    await page.waitForResponse(/api\/thread\?/);
    await page.unroute("**/api/state?*");
    await endsWith(page, scene, ["Pay Ada", "Paid."]);
  }));

test("a model that hangs, is tried again or stalls is named, also after a reload", () =>
  inNewThread(async (page, { model }) => {
    await say(page, "Pay Ada");
    const first = await model.asked();
    await sees(page, ".activity", /Waiting for the model played\d+ s in this step/);
    first.fail(429, "slow down", { "retry-after": "1" });
    const second = await model.asked();
    await page.reload();
    await sees(page, ".activity", /Waiting for the model played \(try 2\)The last try failed: .*slow down/);
    second.write("Paying");
    await sees(page, ".activity", /played (is writing|has sent no text)/);
    await page.clock.setFixedTime(Date.now() + 40_000);
    await sees(page, ".activity", /played has sent no text for \d+/);
    second.end(" now.");
    await seesNo(page, ".activity");
  }));

test("the wait before a retry is counted down", () =>
  inNewThread(async (page, { model }) => {
    await messageBox(page).waitFor();
    await page.clock.setFixedTime(Date.now());
    await say(page, "Pay Ada");
    (await model.asked()).fail(429, "slow down", { "retry-after": "59" });
    await sees(page, ".activity", /Trying played again in .* \(try 2\).*slow down/);
  }));

test("a reload during a long reply shows all of it", () =>
  inNewThread(async (page, { server, thread, model }) => {
    await server.call(`/threads/${thread}/runs`, { assistant_id: "agent", input: asking("Count") });
    const [reply, words] = [await model.asked(), Array.from({ length: 1000 }, (_, index) => `w${index}`)];
    for (const word of words) reply.write(`${word} `);
    await sees(page, ".streamed .prose", "w999");
    await page.reload();
    await sees(page, ".streamed .prose", "w999");
    assert.equal((await page.locator(".streamed .prose").textContent())?.trim(), words.join(" "));
    await seesNo(page, ".streamed", "may be missing");
  }));
