// The main paths in Firefox.

import { after, test } from "node:test";
import { startFirefox, visit } from "./support/browser.js";
import { chatAndApprove, fork, readHistoryAndDiff, search } from "./support/main-paths.js";
import { startModel } from "./support/model.js";
import { serve, workspace } from "./support/programs.js";

const [browser, model] = await Promise.all([startFirefox(), startModel()]);
const server = await serve(workspace(), ["deepgraph", "serve", "--port", "0"], model.env);
after(() => Promise.all([browser.close(), server.stop()]));

test("Firefox chats, approves, reads history and a diff, forks and searches", () =>
  visit(browser, server.url, async (page) => {
    for (const path of [chatAndApprove, readHistoryAndDiff, fork, search]) await path(page);
  }));
