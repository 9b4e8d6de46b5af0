// Graphs that are not agents, and very long threads, under `conformance-server`.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { becomes, openTab, press, sees, seesNo, startBrowser, visit } from "./support/browser.js";
import { asking, serve, workspace } from "./support/programs.js";

const browser = await startBrowser();
const server = await serve(workspace(), ["conformance-server", "0", "--extra", "--db", "runs.db"]);
after(() => Promise.all([browser.close(), server.stop()]));

/** Reports how long something takes. No test depends on it. @type {(context: import("node:test").TestContext, what: string, work: () => Promise<unknown>) => Promise<void>} */
async function timed(context, what, work) {
  const start = performance.now();
  await work();
  context.diagnostic(`${what}: ${Math.round(performance.now() - start)} ms`);
}

/** Looks at each frame, where a locator would back off. @type {(page: import("./support/browser.js").Page, selector: string, text: string) => Promise<unknown>} */
const shows = (page, selector, text) =>
  page.waitForFunction(
    ([selector, text]) => [...document.querySelectorAll(selector)].some((found) => found.textContent?.includes(text)),
    [selector, text],
  );

test("a graph without messages takes JSON input and any answer", () =>
  visit(browser, server.url, async (page) => {
    await press(page, "New thread");
    await page.getByRole("dialog").getByLabel("Graph").selectOption("approve");
    await press(page, "Start");
    await page.getByLabel("The input").fill("[]");
    await press(page, "Send");
    await sees(page, ".problem", "Input is a JSON object");
    await page.getByLabel("The input").fill('{"request": "deploy"}');
    await press(page, "Send");
    await sees(page, ".question", "deploy");
    await page.getByLabel("The answer").fill('"yes"');
    await press(page, "Answer");
    await sees(page, ".card", "deploy: yes");
    await becomes(page, "done");
  }));

test("a refusal is shown, and what was typed stays", async () => {
  const thread = await server.run("counter", { to: 1 });
  const use = async (/** @type {import("./support/browser.js").Page} */ page) => {
    await page.getByLabel("The input").fill('{"to": "many"}');
    await press(page, "Send");
    await sees(page, ".problem", "many");
    assert.equal(await page.getByLabel("The input").inputValue(), '{"to": "many"}');
    await page.goto(`${server.url}/inspector#thread=${thread}&at=999`);
    await sees(page, ".problem", "no checkpoint `999`");
    await page.goto(`${server.url}/inspector#thread=gone`);
    await sees(page, ".problem", "no thread `gone`");
  };
  await visit(browser, `${server.url}/inspector#thread=${thread}`, use, { expected: /status of (404|422)/ });
});

test("a fork keeps every digit of a large number", async () => {
  const thread = await server.run("counter", { to: 1 });
  await visit(browser, `${server.url}/inspector#thread=${thread}`, async (page) => {
    await press(page, "Fork");
    await page.getByLabel("to", { exact: true }).fill("9007199254740993");
    await page.getByLabel("Run the new branch now").uncheck();
    await page.getByRole("dialog").getByRole("button", { name: "Fork" }).click();
    await sees(page, ".panel .card", "9007199254740993");
  });
});

test("a subgraph's node leads into it", async () => {
  const thread = await server.run("nested", asking("Hello"));
  await visit(browser, `${server.url}/inspector#thread=${thread}`, async (page) => {
    await page.locator(".canvas a").first().click();
    await page.waitForURL(/graph=/);
    await sees(page, "h1", /Hello.*inner/);
    await sees(page, ".checkpoint", "speak");
    await press(page, "Fork");
    await sees(page, "dialog .card", "messages");
  });
});

test("threads are paged, searched and filtered", async () => {
  for (let index = 0; index < 55; index++) await server.run("echo", asking(`Parcel ${index}.`));
  await server.run("echo", asking("fail"));
  await visit(browser, server.url, async (page) => {
    await page.getByLabel("Search threads").fill("parcel");
    await sees(page, ".sidebar .pager", "1–50 of 55");
    await press(page, "Older threads");
    await page.locator(".thread-item", { hasText: "Parcel 0." }).click();
    await sees(page, ".message", "echo: Parcel 0.");
    assert.equal(await page.locator(".thread-item").count(), 5);
    await page.getByLabel("Status").selectOption("failed");
    await sees(page, ".thread-list", "No thread matches");
    await page.getByLabel("Search threads").fill("");
    await sees(page, ".thread-title", /^fail$/);
    await seesNo(page, ".thread-item", "Parcel");
  });
});

test("threads that cannot be read are named above the list", () =>
  visit(browser, server.url, async (page) => {
    const json = { total: 0, threads: [], damaged: [{ thread: "t1", problem: "<b>bad</b> record" }] };
    await page.route("**/api/threads?*", (route) => route.fulfill({ json }));
    await sees(page, ".sidebar .problem", /1 thread cannot be read\s+t1: <b>bad<\/b> record/);
  }));

test("10,000 steps make a few dozen rows, and new ones are read alone", async (context) => {
  const thread = await server.run("counter", { to: 10_000 });
  await visit(browser, server.url, async (page) => {
    await sees(page, ".thread-item");
    await timed(context, "10,000 steps, open", async () => {
      await page.goto(`${server.url}/inspector#thread=${thread}`);
      await shows(page, ".lead", "Step 10000");
    });
    await timed(context, "and then the whole history", () => shows(page, ".history .count", "10,002"));
    await timed(context, "20 steps back, each shown before the next", async () => {
      for (let step = 9999; step >= 9980; step--) {
        await page.keyboard.press("j");
        await shows(page, ".lead", `Step ${step}`);
      }
    });
    await timed(context, "to the first step", async () => {
      await page.keyboard.press("g");
      await shows(page, ".checkpoint[aria-selected=true]", "Input");
    });
    await page.locator(".history-list").evaluate((list) => list.scrollTo(0, list.scrollHeight / 2));
    await sees(page, ".checkpoint-step", /^4990$/);
    assert.ok((await page.locator(".checkpoint").count()) < 60);
    assert.ok((await page.locator("*").count()) < 1500);

    let read = 0;
    page.on("request", (request) => {
      if (request.url().includes("/history?")) read += Number(new URL(request.url()).searchParams.get("limit"));
    });
    await server.call(`/threads/${thread}/runs/wait`, { assistant_id: "counter", input: { to: 10_003 } });
    await sees(page, ".history .count", "10,007");
    assert.ok(read > 0 && read < 20, `${read} checkpoints were read`);
    await sees(page, ".checkpoint-step", /^4990$/);
  });
});

test("a run that outpaces the page is followed to its end", async () => {
  const thread = await server.run("counter", { to: 1 });
  await visit(browser, `${server.url}/inspector#thread=${thread}`, async (page) => {
    await sees(page, ".lead", "Step 1 ");
    const run = { assistant_id: "counter", input: { to: 3000 }, config: { recursion_limit: 4000 } };
    await server.call(`/threads/${thread}/runs/wait`, run);
    await sees(page, ".lead", "Step 3002 ");
    await sees(page, ".history .count", /^3,004$/);
    await sees(page, ".checkpoint[aria-selected=true] .checkpoint-step", "3002");
  });
});

test("10,000 messages are shown a page at a time", async (context) => {
  const messages = Array.from({ length: 9999 }, (_, index) => ({
    role: index % 2 ? "assistant" : "user",
    content: `Line ${index + 1}. ${"word ".repeat(40)}`,
  }));
  const thread = await server.run("echo", { messages });
  await visit(browser, server.url, async (page) => {
    await sees(page, ".thread-item");
    await timed(context, "10,000 messages, open", async () => {
      await page.goto(`${server.url}/inspector#thread=${thread}`);
      await shows(page, ".message", "echo: Line 9999.");
    });
    assert.equal(await page.locator(".message").count(), 100);
    await timed(context, "to the first page", async () => {
      await press(page, "First");
      await shows(page, ".message", "Line 1.");
    });
    await press(page, "Later");
    await sees(page, ".pages", "101–200 of 10,000");
    assert.equal(await page.locator(".message").count(), 100);
    await openTab(page, "State");
    await sees(page, ".pages", "9,901–10,000 of 10,000");
  });
});
