// Forks at an input, in nested graphs and over a bad link, and the names of their branches.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { after, test } from "node:test";
import { becomes, openTab, press, sees, seesNo, startBrowser, visit } from "./support/browser.js";
import { AGENT, asking, serve, workspace } from "./support/programs.js";
import { startTurns, task } from "./support/turns.js";

/** @typedef {import("./support/browser.js").Page} Page */

const env = await startTurns((asked, replies, last) => {
  const name = /^Write (.*)/.exec(asked)?.[1];
  if (name) return replies ? `Wrote ${name}` : [["write_file", { file_path: `/${name}`, content: "Text" }]];
  if (asked === "Have it written") return replies ? "Done." : [task("Write first.md")];
  if (asked !== "Delegate") return `You said: ${asked}`;
  return replies ? `The last reply was: ${last}` : [task("Count the pears"), task("Count the apples")];
});
const [browser, agents, graphs] = await Promise.all([
  startBrowser(),
  serve(workspace(), ["deepgraph", "serve", "--port", "0"], env),
  serve(workspace(), ["conformance-server", "0", "--extra"]),
]);
after(() => Promise.all([browser.close(), agents.stop(), graphs.stop()]));

/** @type {(server: typeof graphs, graph: string, input: unknown, use: (page: Page, thread: string) => Promise<unknown>, expected?: RegExp) => Promise<void>} */
async function afterRun(server, graph, input, use, expected) {
  const thread = await server.run(graph, input);
  await visit(browser, `${server.url}/inspector#thread=${thread}`, (page) => use(page, thread), { expected });
}

/** Opens the dialog at the newest row with this text. @type {(page: Page, row: string) => Promise<void>} */
async function forkAt(page, row) {
  await page.locator(".checkpoint", { hasText: row }).first().click();
  await press(page, "Fork");
}

/** @type {(page: Page, name?: string) => Promise<void>} */
const confirm = (page, name = "Fork") => page.getByRole("dialog").getByRole("button", { name, exact: true }).click();

/** @type {(page: Page, channel: string, old: string, text: string) => Promise<void>} */
async function replace(page, channel, old, text) {
  const card = page.locator("dialog .card", { has: page.locator(".card-title", { hasText: channel }) });
  if ((await card.getAttribute("open")) === null) await card.locator("summary").click();
  const field = page.getByLabel(channel, { exact: true });
  assert.ok((await field.inputValue()).includes(old));
  await field.fill((await field.inputValue()).replace(old, text));
}

/** @type {(page: Page) => import("playwright-core").Locator} */
const chooser = (page) => page.getByLabel("Branch", { exact: true });

/** @type {(thread: string) => Promise<{forks: number, runs: number}>} */
async function counts(thread) {
  const forks = await graphs.call(`/threads/${thread}/history`, { limit: 100, metadata: { source: "fork" } });
  return { forks: forks.length, runs: (await graphs.call(`/threads/${thread}/runs`)).length };
}

/** Loses each such request, or only its reply. @type {(page: Page, path: string, what: "request" | "reply") => Promise<unknown>} */
const lose = (page, path, what) =>
  page.route(`**/threads/*/${path}`, async (route) => {
    if (what === "reply") await route.fetch();
    await route.abort();
  });

test("at the Input row the dialog has the input, and the edit is what runs", () =>
  afterRun(graphs, "counter", { to: 3 }, async (page, thread) => {
    await forkAt(page, "Input");
    await replace(page, "to", "3", "12");
    await replace(page, "n", "0", "10");
    await confirm(page);
    await sees(page, ".history .count", /^9$/);
    assert.deepEqual((await graphs.call(`/threads/${thread}/state`)).values, { to: 12, n: 12 });
  }));

test("a later message is edited at its Input row, and the earlier ones stay", () =>
  afterRun(agents, "agent", asking("One"), async (page, thread) => {
    await agents.call(`/threads/${thread}/runs/wait`, { assistant_id: "agent", input: asking("Two") });
    await page.locator(".checkpoint", { hasText: "Input" }).nth(1).waitFor();
    await forkAt(page, "Input");
    await replace(page, "messages", "Two", "Three");
    await confirm(page);
    await sees(page, ".message", "You said: Three");
    await sees(page, ".message", "You said: One");
    await seesNo(page, ".message", "Two");
  }));

test("a fork inside a subgraph shows the new branch, also on the way back", () =>
  afterRun(graphs, "nested", asking("Hello"), async (page) => {
    await page.locator(".checkpoint", { hasText: "inner" }).click();
    await page.locator(".canvas a").first().click();
    await sees(page, ".checkpoint", "speak");
    await forkAt(page, "START");
    await replace(page, "messages", "Hello", "Goodbye");
    await confirm(page);
    await sees(page, ".message", "You said: Goodbye");
    await sees(page, "h1", "inner");
    await page.locator("h1 a").click();
    await sees(page, ".message", "Over.");
    await sees(page, ".message", "You said: Goodbye");
  }));

test("a sub-agent's task is edited in a fork, and its parent goes on from the new reply", () =>
  afterRun(agents, "agent", asking("Delegate"), async (page) => {
    const open = (/** @type {string} */ text) => page.locator(".call", { hasText: text }).getByRole("link").click();
    await open("apples");
    await sees(page, "h1", "researcher");
    await forkAt(page, "Input");
    await replace(page, "messages", "apples", "plums");
    await page.getByLabel("Branch name").fill("Plums");
    await confirm(page);
    await sees(page, ".message", "You said: Count the plums");
    await page.locator("h1 a").click();
    await sees(page, ".message", "The last reply was: You said: Count the plums");
    await sees(page, ".chip.branch", "Plums");
    assert.equal(await chooser(page).inputValue(), "Plums");
    for (const [call, reply] of [
      ["pears", "pears"],
      ["apples", "plums"],
    ]) {
      await open(call);
      await sees(page, ".message[data-role=user]", `Count the ${reply}`);
      await page.goBack();
    }
    await chooser(page).selectOption("original");
    await sees(page, ".message", "The last reply was: You said: Count the apples");
    await open("apples");
    await sees(page, ".message[data-role=user]", "Count the apples");
  }));

test("a graph that a tool ran undeclared can be run again, and says why it has no values to edit", () =>
  afterRun(graphs, "courier", asking("Go"), async (page) => {
    await page.locator(".call-inner").last().click();
    await sees(page, "h1", "counter");
    await forkAt(page, "START");
    await sees(page, "dialog", "may_run");
    await confirm(page);
    await sees(page, ".checkpoint", "Fork");
    await sees(page, ".checkpoint", "count");
    await page.locator("h1 a").click();
    await sees(page, ".chip.branch", "branch 2");
    await becomes(page, "done");
  }));

test("with files on disk, a fork at an input puts them back first, inside a sub-agent too", async () => {
  const folder = workspace(AGENT.replace(/^backend.*/m, ""));
  const command = ["deepgraph", "serve", "--port", "0", "--config", "agent.toml"];
  const server = await serve(folder, command, { ...env, HOME: workspace("") });
  after(server.stop);
  const files = () => readdirSync(folder).filter((name) => name.endsWith(".md"));
  await afterRun(server, "agent", asking("Have it written"), async (page, thread) => {
    /** @type {(old: string, name: string) => Promise<void>} */
    async function rename(old, name) {
      await forkAt(page, "Input");
      await replace(page, "messages", old, name);
      await confirm(page, "Rewind and fork");
      await sees(page, ".message", `Wrote ${name}`);
      await becomes(page, "done");
    }
    await page.locator(".call-inner").click();
    await sees(page, "h1", "researcher");
    await rename("first.md", "second.md");
    assert.deepEqual(files(), ["second.md"]);
    await server.call(`/threads/${thread}/runs/wait`, { assistant_id: "agent", input: asking("Write third.md") });
    await page.locator("h1 a").click();
    await sees(page, ".message", "Wrote third.md");
    await rename("third.md", "fourth.md");
    assert.deepEqual(files(), ["fourth.md", "second.md"]);
  });
});

for (const [path, what, isEdited] of /** @type {const} */ ([
  ["state", "reply", false],
  ["state", "reply", true],
  ["runs", "request", false],
  ["runs", "request", true],
  ["runs", "reply", false],
])) {
  const outcome = isEdited ? "has the further edit" : "makes one branch and one run";
  test(`after a lost ${what} of ${path}, trying again ${outcome}`, () => {
    /** @type {(page: Page, thread: string) => Promise<void>} */
    const use = async (page, thread) => {
      await forkAt(page, "START");
      await replace(page, "n", "0", "10");
      await lose(page, path, what);
      await confirm(page);
      await sees(page, "dialog .problem");
      await page.unroute(`**/threads/*/${path}`);
      if (isEdited) await replace(page, "n", "10", "20");
      await confirm(page);
      await seesNo(page, "dialog");
      await openTab(page, "State");
      await sees(page, ".panel .card", isEdited ? /^n.*21/ : /^n.*11/);
      if (!isEdited) assert.deepEqual(await counts(thread), { forks: 1, runs: 2 });
    };
    return afterRun(graphs, "counter", { to: 1 }, use, /ERR_FAILED/);
  });
}

test("a fork that was lost is not taken for a later one of the same name", () => {
  /** @type {(page: Page, thread: string) => Promise<void>} */
  const use = async (page, thread) => {
    await forkAt(page, "START");
    await replace(page, "n", "0", "10");
    await lose(page, "state", "request");
    await confirm(page);
    await sees(page, "dialog .problem");
    await page.unroute("**/threads/*/state");
    await page.keyboard.press("Escape");
    await forkAt(page, "Input");
    await confirm(page);
    await sees(page, ".history .count", /^6$/);
    await becomes(page, "done");
    await page.locator(".checkpoint", { hasText: "START" }).last().click();
    await press(page, "Fork");
    await sees(page, "dialog textarea", "10");
    await confirm(page);
    await sees(page, ".panel .card", /^n.*11/);
    assert.equal((await counts(thread)).forks, 2);
  };
  return afterRun(graphs, "counter", { to: 1 }, use, /ERR_FAILED/);
});

test("branches have names, by which they are chosen, and which can be changed", () =>
  afterRun(graphs, "counter", { to: 2 }, async (page, thread) => {
    await graphs.call(`/threads/${thread}/state`, { values: { n: 5 }, as_node: "__copy__", checkpoint_id: "1" });
    await sees(page, ".chip.branch", "branch 2");
    await forkAt(page, "START");
    await replace(page, "n", "0", "70");
    await page.getByLabel("Branch name").fill("original");
    await confirm(page);
    await sees(page, "dialog .problem", "already named");
    await page.getByLabel("Branch name").fill("<b>Seventy</b>");
    await confirm(page);
    await sees(page, ".panel .card", /^n.*71/);
    const [run] = await graphs.call(`/threads/${thread}/runs`);
    await graphs.call(`/threads/${thread}/runs/${run.run_id}/join`);
    await chooser(page).selectOption("branch 2");
    await sees(page, ".panel .card", /^n.*5/);
    for (const name of ["Five", "Just five"]) {
      await press(page, "Rename the branch");
      await page.getByLabel("Name", { exact: true }).fill(name);
      await confirm(page, "Rename");
      await sees(page, ".chip.branch", name);
    }
    await page.reload();
    await sees(page, ".chip.branch", "<b>Seventy</b>");
    assert.deepEqual(await chooser(page).locator("option").allTextContents(), [
      "<b>Seventy</b>",
      "Just five",
      "original",
    ]);
    await seesNo(page, ".chip", /^Five$/);
  }));
