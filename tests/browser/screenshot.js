// Takes the picture in the README: `node tests/browser/screenshot.js docs/inspector.png`.

import { sees, startBrowser, visit } from "./support/browser.js";
import { RELEASE_NOTES, startModel, TWO_EDITS } from "./support/model.js";
import { asking, serve, workspace } from "./support/programs.js";

const [browser, model] = await Promise.all([startBrowser(), startModel(600)]);
const server = await serve(workspace(), ["deepgraph", "serve", "--port", "0"], model.env);
for (const prompt of ["Summarize last week's incidents", TWO_EDITS, "Which tests are flaky?"])
  await server.run("agent", asking(prompt));
const thread = await server.run("agent", asking(RELEASE_NOTES));

// A branch, so that the history has one to show.
const history = await server.call(`/threads/${thread}/history`, { limit: 4 });
await server.call(`/threads/${thread}/state`, { checkpoint: history[3].checkpoint, values: {}, as_node: "__copy__" });
await server.call(`/threads/${thread}/runs/wait`, { assistant_id: "agent" });

await visit(
  browser,
  `${server.url}/inspector#thread=${thread}`,
  async (page) => {
    await Promise.all([".question", ".call-inner", ".composer"].map((part) => sees(page, part)));
    // This waits until the button is enabled, and clicks nothing.
    await page.getByRole("button", { name: "Approve", exact: true }).click({ trial: true });
    await page.mouse.move(0, 0);
    await page.screenshot({ path: process.argv[2], animations: "disabled" });
  },
  { viewport: { width: 1400, height: 860 } },
);
await Promise.all([browser.close(), server.stop()]);
