// The links from calls to the graphs that they ran, and the way back.

import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { openTab, sees, seesNo, startBrowser, visit } from "./support/browser.js";
import { asking, serve, workspace } from "./support/programs.js";
import { startTurns, task } from "./support/turns.js";

/** @typedef {import("./support/browser.js").Page} Page */

const MANY = 32;
const env = await startTurns((asked, replies) => {
  /** @type {Record<string, import("./support/turns.js").Turn[]>} */
  const scripts = {
    Alike: [
      [task("Look"), task("Look closer"), task("Look")],
      [["write_file", { file_path: "/notes.md", content: "Look closer at it" }]],
      [task("Look")],
    ],
    Many: [[task("The first")], Array.from({ length: MANY }, (_, index) => task(`Number ${index}`))],
  };
  return scripts[asked]?.[replies] ?? `You said: ${asked}`;
});
const [browser, server] = await Promise.all([
  startBrowser(),
  serve(workspace(), ["deepgraph", "serve", "--port", "0"], env),
]);
after(() => Promise.all([browser.close(), server.stop()]));

/** The graph that each call leads to, once so many have a link. @type {(page: Page, count: number) => Promise<(string | null)[]>} */
async function links(page, count) {
  await page.waitForFunction((count) => document.querySelectorAll(".call-inner").length === count, count);
  const hrefs = await page.locator(".call").evaluateAll((calls) => calls.map((call) => call.querySelector("a")?.hash));
  return hrefs.map((href) => new URLSearchParams(href?.slice(1)).get("graph"));
}

/** In the order in which they started. @type {(served: typeof server, thread: string) => Promise<string[]>} */
const graphsOf = async (served, thread) => (await served.call(`/inspector/api/thread?thread=${thread}`)).nested;

/** By step, and then by task. @type {(graphs: string[]) => string[]} */
const inOrder = (graphs) => graphs.toSorted(new Intl.Collator("en", { numeric: true }).compare);

test("each call leads to its own sub-agent, whatever its text and its id", async () => {
  const thread = await server.run("agent", asking("Alike"));
  const [a, b, c, d] = inOrder(await graphsOf(server, thread));
  await visit(browser, `${server.url}/inspector#thread=${thread}`, async (page) => {
    assert.deepEqual(await links(page, 4), [a, b, c, null, d]);
    // On a new branch the last call has not run.
    const checkpoint_id = `${Number.parseInt(d, 10)}`;
    await server.call(`/threads/${thread}/state`, { as_node: "__copy__", checkpoint_id });
    assert.deepEqual(await links(page, 3), [a, b, c, null, null]);
  });
  const { starts } = await server.call(`/inspector/api/calls?thread=${thread}`);
  assert.equal(starts.find((/** @type {{graph: string}} */ { graph }) => graph === b).call.id, "call-1");
});

test("an old call has its link, however many follow", async () => {
  const thread = await server.run("agent", asking("Many"));
  await visit(browser, `${server.url}/inspector#thread=${thread}`, async (page) => {
    assert.deepEqual(await links(page, MANY + 1), inOrder(await graphsOf(server, thread)));
  });
});

test("a thread from before calls were recorded has its links", async () => {
  const folder = workspace();
  copyFileSync("tests/fixtures/format-1.db", join(folder, "old.db"));
  const viewer = await serve(folder, ["deepgraph", "inspect", "old.db", "--port", "0"]);
  after(viewer.stop);
  await visit(browser, `${viewer.url}/inspector#thread=finished`, async (page) => {
    assert.deepEqual((await links(page, 2)).filter(Boolean), ["9.0:surveyor", "9.1:surveyor"]);
  });
});

test("calls of one task that recorded nothing are told apart, and lose a link that an edit puts in doubt", async () => {
  const graphs = await serve(workspace(), ["conformance-server", "0", "--extra"]);
  after(graphs.stop);
  const thread = await graphs.run("courier", asking("Go"));
  await visit(browser, `${graphs.url}/inspector#thread=${thread}`, async (page) => {
    assert.deepEqual(await links(page, 2), [null, ...(await graphsOf(graphs, thread))]);
    const [, reply] = (await graphs.call(`/threads/${thread}/state`)).values.messages;
    const messages = [{ ...reply, content: "Reordered", tool_calls: reply.tool_calls.toReversed() }];
    await graphs.call(`/threads/${thread}/state`, { values: { messages }, as_node: "__copy__" });
    await sees(page, ".message", "Reordered");
    assert.deepEqual(await links(page, 0), [null, null, null]);
  });
});

test("the breadcrumb leads back to the step and the tab, also after a reload", async () => {
  const thread = await server.run("agent", asking("Alike"));
  await visit(browser, `${server.url}/inspector#thread=${thread}`, async (page) => {
    await page.locator(".checkpoint", { hasText: "tool" }).last().click();
    await openTab(page, "Sub-agents");
    await page.waitForURL(/at=\d+&tab=nested/);
    const left = page.url();
    for (const goBack of [() => page.locator("h1 a").click(), () => page.keyboard.press("u")]) {
      await page.locator(".nested-item").first().click();
      await sees(page, "h1", "researcher");
      await page.reload();
      await sees(page, "h1", /Alike.*researcher/);
      await goBack();
      await seesNo(page, "h1", "researcher");
      await page.waitForURL(left);
    }
  });
});

test("a link that is followed just before the page saves its address is not lost", async () => {
  const thread = await server.run("agent", asking("Alike"));
  await visit(browser, `${server.url}/inspector#thread=${thread}`, async (page) => {
    await sees(page, ".call-inner");
    // All in one task, as on a busy machine, where the timer comes before `hashchange`.
    await page.evaluate(() => {
      const [click, later] = [
        (/** @type {string} */ it) => document.querySelector(it)?.dispatchEvent(new MouseEvent("click")),
        setTimeout,
      ];
      /** @type {(() => void)[]} */
      const timers = [];
      Object.assign(window, { setTimeout: (/** @type {() => void} */ timer) => timers.push(timer) });
      click("#tab-state");
      Object.assign(window, { setTimeout: later });
      click(".call-inner");
      for (const timer of timers) timer();
    });
    await sees(page, "h1", "researcher");
  });
});
