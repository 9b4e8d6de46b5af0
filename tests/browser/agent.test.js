// A deep agent under `deepgraph serve`.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { becomes, openTab, press, say, sees, seesNo, startBrowser, visit } from "./support/browser.js";
import { DELEGATE, RELEASE_NOTES, RESEARCH, SLOWLY, startModel, TWO_EDITS } from "./support/model.js";
import { asking, serve, workspace } from "./support/programs.js";

/** @typedef {import("./support/browser.js").Page} Page */

const [browser, model] = await Promise.all([startBrowser(), startModel()]);
const server = await serve(workspace(), ["deepgraph", "serve", "--port", "0"], model.env);
after(() => Promise.all([browser.close(), server.stop()]));

/** @type {(prompt: string, use: (page: Page, thread: string) => Promise<unknown>, options?: Parameters<typeof visit>[3]) => Promise<void>} */
async function afterAsking(prompt, use, options) {
  const thread = await server.run("agent", asking(prompt));
  await visit(browser, `${server.url}/inspector#thread=${thread}`, (page) => use(page, thread), options);
}

test("a thread is started, followed, approved and read", () =>
  visit(browser, server.url, async (page) => {
    await sees(page, ".thread-list", "No threads yet");
    await press(page, "agent");
    await say(page, RELEASE_NOTES);
    await sees(page, ".question ins", "Ships on Friday.");
    await sees(page, ".node[data-state=waiting]", "review");
    await sees(page, ".todos [data-status=in_progress]", "Correct the release day");
    await sees(page, ".thread-item", /Draft the release notes.*paused/);
    await press(page, "Approve");
    await sees(page, ".message", "The notes are ready.");
    await becomes(page, "done");
    await seesNo(page, ".question");
    await sees(page, ".todos", "3 of 3");
    await openTab(page, "Files");
    await sees(page, ".file", "Ships on Friday.");
    await openTab(page, "Timings");
    await sees(page, ".figures > div", /^model calls7$/);
    await sees(page, "tr", /^model5/);
  }));

test("an attachment is shown by its name and size, without its data", async () => {
  const file = { type: "file", base64: "QUJD".repeat(500), mime_type: "application/pdf", filename: "q3.pdf" };
  const content = [{ type: "text", text: "Hello" }, file];
  const thread = await server.run("agent", { messages: [{ role: "user", content }] });
  await visit(browser, `${server.url}/inspector#thread=${thread}`, async (page) => {
    await sees(page, ".message", "Attachment: q3.pdf · application/pdf · 1.5 kB");
    await openTab(page, "State");
    assert.doesNotMatch(await page.content(), /QUJD/);
  });
});

test("the keyboard steps through history, and a link leads back to the step", () =>
  afterAsking(RELEASE_NOTES, async (page) => {
    await sees(page, ".message", "moved to Friday");
    await page.keyboard.press("j");
    await seesNo(page, ".message", "moved to Friday");
    await sees(page, ".node[data-state=next]", "model");
    await page.keyboard.press("3");
    await sees(page, ".change", /notes\/2\.4\.md.*by tool.*Ships on Monday/s);
    await page.waitForURL(/at=\d+&tab=changes/);
    await page.reload();
    await sees(page, "ins", "Ships on Monday");
    await page.keyboard.press("g");
    await sees(page, ".panel", "This is the first checkpoint");
    await page.keyboard.press("2");
    await sees(page, ".card", /START → messages.*Draft the release notes/s);
    await page.keyboard.press("l");
    await sees(page, ".question");
    await page.keyboard.press("?");
    await sees(page, "dialog", "Fork from this checkpoint");
  }));

test("a call leads into its sub-agent, and back", () =>
  afterAsking(RELEASE_NOTES, async (page) => {
    await page.locator(".call", { hasText: RESEARCH }).getByRole("link", { name: "Open researcher" }).click();
    await sees(page, ".message[data-role=user]", RESEARCH);
    await sees(page, ".call-name", "ls");
    await seesNo(page, ".question");
    await page.keyboard.press("u");
    await openTab(page, "Sub-agents");
    await sees(page, ".nested-item", /researcher.*done.*List the changes/);
  }));

test("a sub-agent's question shows outside it, and can be answered inside", () =>
  afterAsking(DELEGATE, async (page) => {
    await sees(page, ".question summary", "researcher › review");
    await sees(page, ".call-inner");
    await page.keyboard.press("d");
    await sees(page, ".message[data-role=user]", TWO_EDITS);
    await press(page, "Approve all that are undecided");
    await sees(page, ".message", "Both are decided.");
    await seesNo(page, ".question");
    await page.goBack();
    await sees(page, ".message", "It is done.");
  }));

test("one call is edited and another rejected, and bad JSON loses nothing", () =>
  afterAsking(TWO_EDITS, async (page) => {
    await press(page, "Edit");
    await press(page, "Edit as JSON");
    const field = page.getByLabel("The arguments");
    const edited = (await field.inputValue()).replace("Friday", "Sunday");
    await field.fill(`${edited},`);
    await press(page, "Run with these arguments");
    await sees(page, ".problem", "not valid JSON");
    assert.equal(await field.inputValue(), `${edited},`);
    await field.fill(edited);
    await press(page, "Run with these arguments");
    await press(page, "Reject");
    await page.getByPlaceholder("A reason").fill("Leave that word");
    await press(page, "Reject the call");
    await becomes(page, "done");
    await page.locator(".call summary", { hasText: "REJECTED" }).click();
    await sees(page, ".call", "Leave that word");
    await openTab(page, "Files");
    await sees(page, ".file", /Exports are streamed.*Ships on Sunday/s);
  }));

test("a fork with an edited message is a branch, and the old one stays", () =>
  afterAsking("Say red", async (page) => {
    await page.getByRole("option", { name: /start$|start \d/ }).click();
    await sees(page, ".past");
    await page.keyboard.press("f");
    await page.locator("dialog .card:not([open]) summary", { hasText: "messages" }).click();
    const field = page.getByLabel("messages", { exact: true });
    await field.fill((await field.inputValue()).replace("Say red", "Say blue"));
    await page.getByRole("dialog").getByRole("button", { name: "Fork" }).click();
    await sees(page, ".message", "You said: Say blue");
    await seesNo(page, ".message", "Say red");
    await page.locator(".checkpoint[data-lane='1']").first().click();
    await sees(page, ".message", "You said: Say red");
    await openTab(page, "Changes");
    await press(page, "Compare from here");
    await press(page, "Back to the latest");
    await sees(page, "del", "red");
    await sees(page, "ins", "blue");
  }));

test("text shows as it is streamed, and a run can be cancelled and resumed", () =>
  afterAsking("Hello", async (page, thread) => {
    await say(page, SLOWLY);
    await sees(page, ".streamed .prose", /^The first half$/);
    await sees(page, ".node[data-state=running]", "model");
    await server.call(`/threads/${thread}/runs`, { assistant_id: "agent", input: asking("And then this") });
    await sees(page, ".queued", "1 run queued");
    await press(page, "Cancel, with 1 queued run");
    await becomes(page, "cancelled");
    await seesNo(page, ".queued");
    await seesNo(page, ".prose", "The first half");
    await press(page, "Resume");
    await sees(page, ".streamed .prose", /^The first half$/);
    model.release();
    await sees(page, ".messages:not(.streamed) .prose", "The first half and the second.");
    assert.equal(await page.locator(".prose", { hasText: "The first half" }).count(), 1);
  }));

test("a failure shows its node and its cause", () =>
  afterAsking("Fail now", async (page) => {
    await sees(page, ".dock .problem", "scripted refusal");
    await sees(page, ".node[data-state=failed]", "model");
  }));

test("markup stays text everywhere", async () => {
  const markup = '<img class="planted" src="x" onerror="console.error(1)"><b class="planted">b</b> [a](javascript:1)';
  await afterAsking(markup, async (page) => {
    await sees(page, ".message[data-role=assistant] .prose", `You said: ${markup}`);
    await sees(page, ".thread-title", markup);
    await sees(page, "h1", markup);
    assert.equal(await page.locator(".planted").count(), 0);
    await openTab(page, "State");
    await page.locator(".json-fold summary", { hasText: "planted" }).first().click();
    await sees(page, ".json.string", markup);
    assert.equal(await page.locator(".planted").count(), 0);
    await openTab(page, "Changes");
    await page.getByRole("option", { name: /model/ }).click();
    await sees(page, "ins", markup);
    assert.equal(await page.locator(".planted").count(), 0);
  });
});

test("a narrow window reaches everything without scrolling sideways", () =>
  afterAsking(
    RELEASE_NOTES,
    async (page) => {
      await sees(page, ".question");
      for (const tab of ["State", "Changes", "Files", "Sub-agents", "Timings", "Graph", "History"]) {
        await openTab(page, tab);
        await sees(page, "[role=tab][aria-selected=true]", tab);
        assert.equal(await page.evaluate(() => document.querySelector("main")?.scrollWidth), 390, tab);
      }
      await sees(page, ".checkpoint", "model");
      await seesNo(page, ".thread-item");
      await press(page, "Threads");
      await sees(page, ".thread-item");
    },
    { viewport: { width: 390, height: 780 } },
  ));

test("the theme follows the system's, and a switch is remembered", () =>
  visit(
    browser,
    server.url,
    async (page) => {
      const isDark = async () =>
        /^rgb\(\d\d?,/.test(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
      assert.equal(await isDark(), true);
      await press(page, "Switch theme");
      await page.reload();
      assert.equal(await isDark(), false);
    },
    { colorScheme: "dark" },
  ));
