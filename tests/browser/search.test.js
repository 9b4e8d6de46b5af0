// Searching all messages by their words.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { say, sees, seesNo, startBrowser, visit } from "./support/browser.js";
import { startModel } from "./support/model.js";
import { asking, serve, workspace } from "./support/programs.js";

const [browser, model] = await Promise.all([startBrowser(), startModel()]);
const server = await serve(workspace(), ["deepgraph", "serve", "--port", "0"], model.env);
after(() => Promise.all([browser.close(), server.stop()]));

/** @type {(thread_id: string, ...texts: string[]) => Promise<void>} */
async function chat(thread_id, ...texts) {
  await server.call("/threads", { thread_id });
  for (const text of texts)
    await server.call(`/threads/${thread_id}/runs/wait`, { assistant_id: "agent", input: asking(text) });
}

test("any message is found by its words, and the match leads to it", async () => {
  const id = "42424242-4242-4242-8242-424242424242";
  await chat(
    id,
    "Hello",
    `${"Some words first. ".repeat(20)}Plan the Zürich quarterly <b>budget</b> review`,
    "Goodbye",
  );
  await chat("11111111-1111-4111-8111-111111111111", "The answer is 42, 東京タワーで");
  await visit(browser, server.url, async (page) => {
    /** Each search has other marks than the one before. @type {(text: string, mark: string, title: string) => Promise<void>} */
    async function findsOnly(text, mark, title) {
      await page.getByLabel("Search threads").fill(text);
      await sees(page, ".thread-match mark", mark);
      assert.deepEqual(await page.locator(".thread-title").allInnerTexts(), [title]);
    }
    await findsOnly("42", "42", "The answer is 42, 東京タワーで");
    await findsOnly('"ZURICH* (quart', "quarterly", "Hello");
    await findsOnly("東京", "東京", "The answer is 42, 東京タワーで");
    await findsOnly("zürich budget", "budget", "Hello");
    await sees(page, ".thread-match", /^user: ….*Plan the Zürich quarterly <b>budget<\/b> review$/);

    await page.locator(".thread-match").click();
    await sees(page, ".message", "Plan the Zürich");
    await seesNo(page, ".message", "Goodbye");

    await page.getByLabel("Search threads").fill(id.slice(0, 13));
    await seesNo(page, ".thread-match");
    await page.locator(".thread-item").click();
    await sees(page, ".message", "You said: Goodbye");
    await page.getByLabel("Search threads").fill("walrus");
    await sees(page, ".thread-list", "No thread matches");
    await say(page, "A walrus");
    await sees(page, ".thread-match mark", "walrus");
  });
});
