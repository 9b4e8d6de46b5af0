// Replies in Markdown. `visit` fails on any request to another site, and on any breach of the page's policy.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { becomes, sees, startBrowser, visit } from "./support/browser.js";
import { startPlayedModel } from "./support/played-model.js";
import { asking, serve, workspace } from "./support/programs.js";

/** @typedef {import("./support/browser.js").Page} Page */

const [browser, model] = await Promise.all([startBrowser(), startPlayedModel()]);
const server = await serve(workspace('backend = { type = "state" }'), ["deepgraph", "serve", "--port", "0"], model.env);
after(() => Promise.all([browser.close(), server.stop()]));

const SAMPLE = `# Plan

Some **bold**, *slanted*, ~~gone~~ and \`a <b> &amp;\` text &amp; [a link](https://example.com/?a=1&amp;b=2).
A second line.

3. three

4. four
   - [x] inner

> Quoted

| Name | Cost |
| --- | ---: |
| a<br>b | 5 |

\`\`\`rust
fn main() {

    **not bold**
}
\`\`\`

The end`;

/** @type {(use: (page: Page, reply: Awaited<ReturnType<typeof model.asked>>) => Promise<unknown>) => Promise<void>} */
async function replying(use) {
  const { thread_id } = await server.call("/threads", {});
  await server.call(`/threads/${thread_id}/runs`, { assistant_id: "agent", input: asking("Say **it**") });
  const reply = await model.asked();
  await visit(browser, `${server.url}/inspector#thread=${thread_id}`, (page) => use(page, reply));
}

const SAVED = ".messages:not(.streamed) .markdown";

/** @type {(page: Page, selector: string) => Promise<string[]>} */
const texts = (page, selector) => page.locator(SAVED).locator(selector).allTextContents();

test("a reply is rendered, and looks the same when it comes a letter at a time", () =>
  replying(async (page, reply) => {
    reply.write(SAMPLE.slice(0, 1));
    await sees(page, ".streamed .message");
    for (const letter of SAMPLE.slice(1)) {
      reply.write(letter);
      if (/[\n.`|]/.test(letter)) await page.evaluate(() => new Promise(requestAnimationFrame));
    }
    await sees(page, ".streamed .markdown", "The end");
    const streamed = await page.locator(".streamed .markdown").innerHTML();
    reply.end();
    assert.equal(await page.locator(SAVED).innerHTML(), streamed);
    const inline = await texts(page, "[role=heading], strong, em, del, p > code, blockquote");
    assert.deepEqual(inline, ["Plan", "bold", "slanted", "gone", "a <b> &amp;", "Quoted"]);
    assert.deepEqual(await texts(page, "ol[start='3'] > li"), ["three", "fourinner"]);
    assert.deepEqual(await texts(page, "li li:has(:checked), td:has(br), td[data-align=right]"), ["inner", "ab", "5"]);
    assert.deepEqual(await texts(page, "pre"), ["fn main() {\n\n    **not bold**\n}"]);
    assert.deepEqual(await texts(page, "a[href='https://example.com/?a=1&b=2'][rel~=noreferrer]"), ["a link"]);
    await sees(page, ".message[data-role=user]", "Say **it**");
  }));

test("a reply loads nothing, and makes no element or link of its own choosing", () =>
  replying(async (page, reply) => {
    const inert = [
      "<script>console.error(1)</script>",
      '<img src="x" onerror="console.error(1)">',
      "[a](javascript:console.error(1))",
      "[b](JaVa&#83;cript:1)",
      "<javascript:1>",
      "[c](data:text/html,x)",
      "[no address](https://a&lt;b/)",
      "[d](/threads)",
      "[e](#thread=other)",
      "![f](//pictures.invalid/f.png)",
      "![g](data:image/svg+xml;base64,AAAA)",
    ];
    const dot = "data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw==";
    reply.end([...inert, "![chart](https://pictures.invalid/c.png)", `![dot](${dot})`].join("\n\n"));
    await sees(page, SAVED);
    assert.deepEqual(await texts(page, "p"), [...inert, "Picture: chart", ""]);
    const made = await page.locator(`${SAVED} p *`).evaluateAll((all) => all.map((one) => one.localName));
    assert.deepEqual(made, ["a", "img"]);
    assert.equal(await page.locator(`${SAVED} img`).getAttribute("src"), dot);
  }));

test("a long reply keeps what it has drawn, and what is selected, as it grows", () =>
  replying(async (page, reply) => {
    reply.write(`${"A **paragraph** of text.\n\n".repeat(2000)}\`\`\`\nfirst line\n`);
    await sees(page, ".streamed pre", "first line");
    const changes = await page.locator(".streamed pre code").evaluateHandle((code) => {
      const text = /** @type {Text} */ (code.firstChild);
      getSelection()?.setBaseAndExtent(text, 0, text, 5);
      const seen = { removed: 0 };
      new MutationObserver((records) => {
        for (const { removedNodes } of records) seen.removed += removedNodes.length;
      }).observe(/** @type {Element} */ (code.closest(".streamed")), { childList: true, subtree: true });
      return seen;
    });
    for (const line of ["second line", "third line"]) {
      reply.write(`${line}\n`);
      await sees(page, ".streamed pre", line);
    }
    assert.deepEqual(await changes.jsonValue(), { removed: 0 });
    assert.equal(await page.evaluate(() => `${getSelection()}`), "first");
    reply.end();
    await becomes(page, "done");
  }));

const COSTLY = {
  "a table of short rows": `${"|a".repeat(100)}|\n${"|-".repeat(100)}|\n${"x\n".repeat(100)}`,
  "deep quotes": `${"> ".repeat(200)}deep`,
  "quotes that end one by one": Array.from({ length: 40 }, (_, at) => `${">".repeat(40 - at)} a\n`).join(""),
  "many references to a long address": `[a]: https://a.invalid/${"x".repeat(9000)}\n\n${"[a] ".repeat(2000)}`,
  "a long paragraph": `${"*".repeat(20_000)}long${"*".repeat(20_000)}`,
  "very many lines": `- a\n${"b\n".repeat(20_000)}`,
};
for (const [name, text] of Object.entries(COSTLY)) {
  test(`text that would take too long to render is shown as it was written: ${name}`, () =>
    replying(async (page, reply) => {
      reply.end(text);
      await sees(page, SAVED, text.slice(0, 30));
    }));
}
