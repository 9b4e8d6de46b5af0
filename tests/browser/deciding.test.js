// No stray key or click decides anything, nothing typed is lost, and what is shown is what happened.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { becomes, messageBox, openTab, press, say, sees, seesNo, startBrowser, visit } from "./support/browser.js";
import {
  CUT_OFF,
  ONE_BY_ONE,
  REWRITE,
  SLOW_EDIT,
  SLOW_FAILURE,
  SLOWLY,
  startModel,
  TWO_EDITS,
} from "./support/model.js";
import { AGENT, asking, serve, workspace } from "./support/programs.js";

/** @typedef {import("./support/browser.js").Page} Page */

const [browser, model] = await Promise.all([startBrowser(), startModel()]);
// An agent that steers is in waiting.test.js. For this one, the page holds a message until the run is done.
const server = await serve(workspace(`steering = false\n${AGENT}`), ["deepgraph", "serve", "--port", "0"], model.env);
after(() => Promise.all([browser.close(), server.stop()]));

/**
 * `orders` has the body of each request by which the page has changed the thread.
 * @param {string | unknown} input
 * @param {(page: Page, scene: {thread: string, orders: any[]}) => Promise<unknown>} use
 * @param {RegExp} [expected]
 */
async function afterAsking(input, use, expected) {
  const thread = await server.run("agent", typeof input === "string" ? asking(input) : input);
  const url = `${server.url}/inspector#thread=${thread}`;
  await visit(browser, url, (page) => use(page, { thread, orders: ordersOf(page) }), { expected });
}

/** @param {Page} page */
function ordersOf(page) {
  /** @type {any[]} */
  const orders = [];
  page.on("request", (request) => {
    if (request.method() === "POST" && /\/(runs|state|cancel)$/.test(request.url()))
      orders.push(request.postDataJSON());
  });
  return orders;
}

/** Waits until a button would take a click. @type {(page: Page, name: string) => Promise<import("playwright-core").Locator>} */
async function ready(page, name) {
  const button = page.getByRole("button", { name, exact: true }).first();
  await button.click({ trial: true });
  return button;
}

/** Waits for the page's next poll, by which any request that it was going to make has been made. @param {Page} page */
const quiet = (page) => page.waitForResponse(/api\/thread\?/);

/** @type {(page: Page, selector: string, text: string) => Promise<unknown>} */
const holds = (page, selector, text) =>
  page.waitForFunction(
    ([selector, text]) => /** @type {HTMLTextAreaElement | null} */ (document.querySelector(selector))?.value === text,
    [selector, text],
  );

const BOX = ".composer textarea";

/** Answers as another tab would. @param {string} thread */
const approveElsewhere = (thread) =>
  server.call(`/threads/${thread}/runs/wait`, {
    assistant_id: "agent",
    command: { resume: { decisions: [{ type: "approve" }] } },
  });

test("the message box keeps the focus after a thread's first message", () =>
  visit(browser, server.url, async (page) => {
    const orders = ordersOf(page);
    await press(page, "agent");
    await say(page, ONE_BY_ONE);
    await ready(page, "Approve");
    await page.keyboard.type("please stop");
    assert.equal(await messageBox(page).inputValue(), "please stop");
    assert.equal(orders.length, 1);
  }));

test("text that is typed outside a field decides nothing, and Tab still leads to a decision", () =>
  afterAsking(ONE_BY_ONE, async (page, { orders }) => {
    await ready(page, "Approve");
    await page.keyboard.type("please stop\n");
    await press(page, "Edit");
    await press(page, "Back");
    await ready(page, "Approve");
    await page.keyboard.type(" \n");
    await (await ready(page, "Approve")).focus();
    await page.keyboard.type("oh wow\n");
    await quiet(page);
    assert.deepEqual(orders, []);
    for (const key of ["a", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
    await sees(page, ".question", "Imports");
  }));

test("a Tab and a held Enter in a form do not confirm it", () =>
  afterAsking(ONE_BY_ONE, async (page, { orders }) => {
    await press(page, "Edit");
    await ready(page, "Run with these arguments");
    await page.keyboard.press("Tab");
    for (let repeat = 0; repeat < 12; repeat++) {
      await page.keyboard.down("Enter");
      await page.waitForTimeout(80);
    }
    assert.deepEqual(orders, []);
  }));

test("keys in the fork dialog fork nothing, and its edits outlast Escape", () =>
  afterAsking(ONE_BY_ONE, async (page, { orders }) => {
    await press(page, "Fork");
    await page.locator("dialog .card:not([open]) summary", { hasText: "messages" }).click();
    const field = page.getByLabel("messages", { exact: true });
    await field.fill("[]");
    await page.getByLabel("Run the new branch now").press("Enter");
    await quiet(page);
    assert.deepEqual(orders, []);
    await page.keyboard.press("Escape");
    await press(page, "Fork");
    assert.equal(await field.inputValue(), "[]");
    await press(page, "Undo the edit");
    assert.match(await field.inputValue(), /Edit twice/);
  }));

for (const [opens, confirms, type] of [
  ["Edit", "Run with these arguments", "edit"],
  ["Reject", "Reject the call", "reject"],
]) {
  test(`approving the undecided calls leaves an open ${opens} form alone`, () =>
    afterAsking(TWO_EDITS, async (page, { orders }) => {
      await press(page, opens);
      await press(page, "Approve all that are undecided");
      await quiet(page);
      assert.equal(orders.length, 0);
      await press(page, confirms);
      await becomes(page, "done");
      const [{ decisions }] = Object.values(orders[0].command.resume);
      assert.deepEqual([decisions[0].type, decisions[1].type], [type, "approve"]);
    }));
}

test("the second click of a double click does not approve the next request", () =>
  afterAsking(ONE_BY_ONE, async (page, { orders }) => {
    await (await ready(page, "Approve")).click();
    await sees(page, ".question", "Imports");
    await (await ready(page, "Approve")).hover();
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await page.keyboard.press("Space");
    await quiet(page);
    assert.equal(orders.length, 1);
  }));

test("a request that has just come under the pointer takes no click", () =>
  afterAsking(ONE_BY_ONE, async (page, { thread, orders }) => {
    await ready(page, "Approve");
    await page.evaluate(() =>
      new MutationObserver((_, observer) => {
        if (!document.querySelector(".question")?.textContent?.includes("Imports")) return;
        observer.disconnect();
        /** @type {HTMLElement} */ (document.querySelector(".question .primary")).click();
      }).observe(document.body, { childList: true, subtree: true }),
    );
    await approveElsewhere(thread);
    await sees(page, ".message:last-child .call", "Imports");
    await quiet(page);
    assert.deepEqual(orders, []);
  }));

test("a space after Cancel does not resume", () =>
  afterAsking("Hello", async (page, { orders }) => {
    await say(page, SLOWLY);
    await sees(page, ".streamed", "The first half");
    await page.getByRole("button", { name: "Cancel" }).focus();
    await (await ready(page, "Cancel")).press("Enter");
    await ready(page, "Resume");
    await page.keyboard.press("Space");
    await quiet(page);
    assert.equal(orders.length, 2);
  }));

/** @type {(prompt: string, use: Parameters<typeof afterAsking>[1]) => Promise<void>} */
const sendingDuring = (prompt, use) =>
  afterAsking("Hello", async (page, scene) => {
    await say(page, prompt);
    await sees(page, ".streamed .prose");
    await say(page, "And then this");
    await sees(page, ".queued");
    await use(page, scene);
  });

test("a message sent during a run follows it, even with another thread on show", () =>
  sendingDuring(SLOWLY, async (page, { thread }) => {
    await page.goto(`${server.url}/inspector#thread=`);
    await sees(page, ".welcome");
    const sent = page.waitForResponse(/\/runs$/);
    model.release();
    await sent;
    await page.goto(`${server.url}/inspector#thread=${thread}`);
    await sees(page, ".message", "You said: And then this");
    assert.equal(await messageBox(page).inputValue(), "");
  }));

test("a message sent during a run does not drop its request, unless that is confirmed", () =>
  sendingDuring(SLOW_EDIT, async (page, { orders }) => {
    await page.keyboard.type("More");
    model.release();
    await sees(page, ".problem", "Not sent: the run paused");
    await page.keyboard.type(" still\n\n");
    await sees(page, ".unsent", "A message drops it");
    await sees(page, ".question", "Friday");
    assert.equal(await messageBox(page).inputValue(), "And then this\n\nMore still");
    assert.equal(orders.length, 1);
    await press(page, "Send anyway");
    await sees(page, ".message", "You said: And then this");
  }));

test("a message sent during a run does not hide its failure", () =>
  sendingDuring(SLOW_FAILURE, async (page, { orders }) => {
    model.release();
    await holds(page, BOX, "And then this");
    await page.keyboard.press("Enter");
    await sees(page, ".unsent", "The run has failed");
    await sees(page, ".dock .problem", "scripted refusal");
    assert.equal(orders.length, 1);
  }));

test("Cancel gives back a message that waits", () =>
  sendingDuring(SLOWLY, async (page) => {
    await press(page, "Cancel");
    await becomes(page, "cancelled");
    await holds(page, BOX, "And then this");
  }));

test("a reload gives back a message that waits", () =>
  sendingDuring(SLOWLY, async (page) => {
    await page.keyboard.type("More");
    await page.reload();
    await holds(page, BOX, "And then this\n\nMore");
    model.release();
    await becomes(page, "done");
  }));

test("a message is given back if its run is cancelled before it starts", () =>
  afterAsking("Hello", async (page) => {
    await page.route("**/runs", (route) =>
      route.continue({ postData: { ...route.request().postDataJSON(), after_seconds: 600 } }),
    );
    await say(page, "Much later");
    await press(page, "Cancel");
    await holds(page, BOX, "Much later");
  }));

test("a page that is behind does not send a message over a request", () =>
  afterAsking("Hello", async (page, { thread, orders }) => {
    await messageBox(page).fill("Go on");
    await becomes(page, "done");
    // A hidden page does not poll.
    await page.evaluate(() => Object.defineProperty(document, "hidden", { value: true, configurable: true }));
    await server.call(`/threads/${thread}/runs/wait`, { assistant_id: "agent", input: asking(ONE_BY_ONE) });
    await page.keyboard.press("Enter");
    await sees(page, ".problem", "Not sent: the run paused");
    assert.deepEqual(orders, []);
  }));

test("forms and decisions outlast Back, another thread, a reload and a failed send", () =>
  afterAsking(
    TWO_EDITS,
    async (page, { thread }) => {
      await press(page, "Reject");
      await page.keyboard.type("Not that");
      await press(page, "Back");
      await press(page, "Reject");
      await holds(page, ".question textarea", "Not that");
      await press(page, "Approve");
      await page.goto(`${server.url}/inspector#thread=`);
      await sees(page, ".welcome");
      await page.goto(`${server.url}/inspector#thread=${thread}`);
      await page.reload();
      await holds(page, ".question textarea", "Not that");
      await page.route("**/runs", (route) => route.fulfill({ status: 503 }), { times: 1 });
      await press(page, "Reject the call");
      await sees(page, ".question .problem", "503");
      await press(page, "Send the decisions");
      await becomes(page, "done");
      await page.locator(".call summary", { hasText: "REJECTED" }).click();
      await sees(page, ".call", "Their reason: Not that");
      await seesNo(page, ".unused");
    },
    /status of 503/,
  ));

test("typing goes on when its request is answered elsewhere", () =>
  afterAsking(ONE_BY_ONE, async (page, { thread, orders }) => {
    await press(page, "Reject");
    await page.keyboard.type("Not on a ");
    await approveElsewhere(thread);
    await sees(page, ".question", "Imports");
    await page.keyboard.type("Friday, please");
    await holds(page, ".unused textarea", "Not on a Friday, please");
    assert.deepEqual(orders, []);
    await press(page, "Discard");
    await seesNo(page, ".unused");
  }));

test("an edited call shows what ran, and an answered one that nothing did", () =>
  afterAsking(TWO_EDITS, async (page) => {
    await press(page, "Edit");
    await page.getByLabel("new_string").fill("Sunday");
    await press(page, "Run with these arguments");
    await press(page, "Respond");
    await page.keyboard.type("I did it myself");
    await press(page, "Give this result");
    await becomes(page, "done");
    await sees(page, ".messages:not(.streamed) .message", "Both are decided.");
    const calls = page.locator(".call summary", { hasText: "edit_file" });
    assert.equal(await calls.locator(".succeeded").count(), 0);
    assert.deepEqual(await calls.allTextContents(), [
      "edit_file/notes/2.4.md · Sunday · Mondayedited",
      "edit_file/notes/2.4.md · Imports · Exportsanswered, not run",
    ]);
    await openTab(page, "Files");
    await sees(page, ".file", /Exports.*Sunday/s);
  }));

test("a write that is refused because its file has changed gets no tick", async (context) => {
  const folder = workspace();
  writeFileSync(join(folder, "agent.toml"), "[interrupt_on]\nwrite_file = true\n");
  writeFileSync(join(folder, "plan.md"), "The first plan");
  const onDisk = await serve(folder, ["deepgraph", "serve", "--port", "0"], model.env);
  context.after(onDisk.stop);
  const thread = await onDisk.run("agent", asking(REWRITE));
  writeFileSync(join(folder, "plan.md"), "My own plan");
  await visit(browser, `${onDisk.url}/inspector#thread=${thread}`, async (page) => {
    await press(page, "Approve");
    await sees(page, ".messages:not(.streamed) .message", "You said");
    const call = page.locator(".call summary", { hasText: "write_file" });
    assert.equal(await call.locator(".succeeded").count(), 0);
    assert.equal(await call.locator("[data-status=failed]").count(), 1);
  });
});

test("a question that is asked again says why, and gives back the answer that was typed", () =>
  afterAsking(ONE_BY_ONE, async (page) => {
    await press(page, "Reject");
    await page.keyboard.type("Not Friday");
    // The next request stands in for this one asked again.
    await page.route("**/api/state?*", async (route) => {
      const json = await (await route.fetch()).json();
      for (const asked of json.interrupts) asked.changed = "This is asked again because it has changed.";
      await route.fulfill({ json });
    });
    await press(page, "Reject the call");
    await sees(page, ".question", /asked again because it has changed.*Imports/s);
    await holds(page, ".unused textarea", "Not Friday");
    await page.unrouteAll({ behavior: "ignoreErrors" });
  }));

test("a reply that is cut off fails its run, and what came is shown", () =>
  afterAsking(CUT_OFF, async (page) => {
    await sees(page, ".header .badge");
    assert.equal(await page.locator(".header .badge").textContent(), "failed");
    await sees(page, ".dock .problem", "The answer is forty");
  }));

test("stored replies that are not whole are marked", () => {
  /** @type {(content: string, finish_reason: string) => unknown} */
  const reply = (content, finish_reason) => ({ type: "ai", content, response_metadata: { finish_reason } });
  const replies = [reply("Half", "length"), reply("So", "content_filter"), reply("", "stop"), reply("All", "stop")];
  return afterAsking({ messages: ["Hi", ...replies, "Again"] }, async (page) => {
    await sees(page, ".message", "You said: Again");
    const marks = await page.locator(".message > .badge").allTextContents();
    assert.deepEqual(
      marks,
      ["cut off", "filtered", "empty"].map((flaw) => `This reply is not whole: ${flaw}`),
    );
  });
});
