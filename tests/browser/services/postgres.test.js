// `deepgraph inspect` on Postgres, beside the server that writes there. tests/services.sh runs it.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { sees, seesNo, startBrowser, visit } from "../support/browser.js";
import { chatAndApprove, fork, readHistoryAndDiff, search } from "../support/main-paths.js";
import { RELEASE_NOTES, startModel } from "../support/model.js";
import { serve, workspace } from "../support/programs.js";

assert.ok(process.env.DEEPGRAPH_TEST_POSTGRES, "run this test through tests/services.sh");
const database = `${process.env.DEEPGRAPH_TEST_POSTGRES}?schema=inspector_${process.pid}`;
const [browser, model] = await Promise.all([startBrowser(), startModel()]);
const server = await serve(workspace(), ["deepgraph", "serve", "--port", "0"], {
  ...model.env,
  DEEPGRAPH_DB: database,
});
const viewer = await serve(workspace(), ["deepgraph", "inspect", database, "--port", "0"]);
after(() => Promise.all([browser.close(), server.stop(), viewer.stop()]));

test("inspect follows a chat, an approval and a fork, and has history, diffs and search", () =>
  visit(browser, server.url, (writer) =>
    visit(browser, viewer.url, async (page) => {
      await sees(page, ".badge", "read-only");
      await chatAndApprove(writer);
      await page.locator(".thread-item", { hasText: RELEASE_NOTES }).click();
      await readHistoryAndDiff(page);
      await seesNo(page, ".header button", "Fork");
      // The server's search fills the index, so the viewer finds old words there and new ones in the checkpoints.
      await server.call("/inspector/api/threads?text=notes");
      await fork(writer);
      await sees(page, ".message", "You said: Say blue");
      await search(page);
      await page.getByLabel("Search threads").fill("blue friday");
      await sees(page, ".thread-match mark", "blue");
    }),
  ));
