// Who a change is credited to, and how it is spelt.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { sees, seesNo, startBrowser, visit } from "./support/browser.js";
import { asking, serve, workspace } from "./support/programs.js";
import { decide, startTurns, task } from "./support/turns.js";

const file_path = "/plan.md";
const env = await startTurns((asked, replies) => {
  const [, handedOn] = /^Delegate (.*)/.exec(asked) ?? [];
  if (handedOn) return replies ? "Done." : handedOn.split(" ").map((name) => task(`Create ${name}`));
  const [, name] = /^Create (.*)/.exec(asked) ?? [];
  if (name) return replies ? "Created." : [["write_file", { file_path: `/${name}`, content: name }]];
  if (asked === "Write") return replies ? "Written." : [["write_file", { file_path, content: "Plan\n\nMonday\n" }]];
  if (replies === 0) return [["read_file", { file_path }]];
  return replies === 1 ? [["edit_file", { file_path, old_string: "Monday", new_string: "Friday" }]] : "Edited.";
});
const [browser, agents, graphs] = await Promise.all([
  startBrowser(),
  serve(workspace(), ["deepgraph", "serve", "--port", "0"], env),
  serve(workspace(), ["conformance-server", "0", "--extra"]),
]);
after(() => Promise.all([browser.close(), agents.stop(), graphs.stop()]));

/** @type {(server: typeof agents, thread: string) => Promise<string>} */
const newest = async (server, thread) => (await server.call(`/threads/${thread}/state`)).checkpoint.checkpoint_id;

test("a person's line stays theirs when a tool writes the file later, and each leads to its step", async () => {
  const thread = await agents.run("agent", asking("Write"));
  const from = await newest(agents, thread);
  const { files } = (await agents.call(`/threads/${thread}/state`)).values;
  const values = { files: JSON.parse(JSON.stringify(files).replace("Plan", "My plan")) };
  const edit = (await agents.call(`/threads/${thread}/state`, { values, as_node: "__copy__" })).checkpoint
    .checkpoint_id;
  await agents.call(`/threads/${thread}/runs/wait`, { assistant_id: "agent", input: asking("Edit") });
  await decide(agents, thread);
  const url = `${agents.url}/inspector#thread=${thread}&tab=changes`;
  await visit(browser, `${url}&from=${from}`, async (page) => {
    const card = page.locator(".card", { has: page.locator(".card-title", { hasText: /^files$/ }) });
    const line = (/** @type {string} */ text) => card.locator(".change .change", { hasText: text });
    await line("Friday")
      .filter({ hasText: /^by tool in step \d+−/ })
      .waitFor();
    await line("My plan")
      .filter({ hasText: /^by an edit in step \d+−/ })
      .waitFor();
    await line("My plan").getByRole("link").click();
    await page.waitForURL(new RegExp(`at=${edit}&tab=changes$`));
    await seesNo(page, "ins", "Friday");
    await sees(page, "ins", "My plan");
    // A file that is new as a whole has all who made it.
    await page.goto(`${url}&from=1`);
    await sees(page, ".change-place", /plan\.mdby an edit in step \d+by tool in step \d+$/);
  });
});

test("a call that a person edited is not the tool's alone", async () => {
  const thread = await agents.run("agent", asking("Write"));
  const from = await newest(agents, thread);
  await agents.call(`/threads/${thread}/runs/wait`, { assistant_id: "agent", input: asking("Edit") });
  const args = { file_path, old_string: "Monday", new_string: "Sunday" };
  await decide(agents, thread, { type: "edit", edited_action: { name: "edit_file", args } });
  await visit(browser, `${agents.url}/inspector#thread=${thread}&tab=changes&from=${from}`, (page) =>
    sees(page, ".change-place", /plan\.mdby tool in step \d+, with a call that a person edited/),
  );
});

test("a sub-agent's file leads to that sub-agent, also if the next step merged it", async () => {
  const thread = await agents.run("agent", asking("Delegate alone.md"));
  for (const names of ["left.md right.md", "up.md down.md"])
    await agents.call(`/threads/${thread}/runs/wait`, { assistant_id: "agent", input: asking(`Delegate ${names}`) });
  const use = async (/** @type {import("./support/browser.js").Page} */ page) => {
    for (const [name, credit] of [
      ["alone.md", "by tool in step \\d+, which ran researcher"],
      ["right.md", "by researcher, merged in step \\d+"],
      ["up.md", "by researcher, merged in step \\d+"],
    ]) {
      const place = page.locator(".change-place", { hasText: new RegExp(`${name}${credit}$`) });
      await place.getByRole("link", { name: "researcher" }).click();
      await sees(page, ".message[data-role=user]", `Create ${name}`);
      await page.goBack();
    }
    await sees(page, "[role=tab]", "Sub-agents5");
    assert.ok(await page.locator(".tabs").evaluate((bar) => bar.scrollWidth <= bar.clientWidth), "a tab is cut off");
  };
  const viewport = { width: 1280, height: 800 };
  await visit(browser, `${agents.url}/inspector#thread=${thread}&tab=changes&from=1`, use, { viewport });
});

test("a file on disk that a person and the agent both changed says so", async () => {
  const folder = workspace("");
  const command = ["deepgraph", "serve", "--port", "0", "--config", "agent.toml"];
  const server = await serve(folder, command, { ...env, HOME: workspace("") });
  after(server.stop);
  const thread = await server.run("agent", asking("Write"));
  const from = await newest(server, thread);
  writeFileSync(join(folder, file_path), "My plan\n\nMonday\n");
  await server.call(`/threads/${thread}/runs/wait`, { assistant_id: "agent", input: asking("Edit") });
  await visit(browser, `${server.url}/inspector#thread=${thread}&tab=changes&from=${from}`, (page) =>
    sees(page, ".file-change", /plan\.mdmodified, in part not by the agent.*My plan.*Friday/s),
  );
});

test("values that would look alike are told apart", async () => {
  const thread = await graphs.run("booking", { guest: "Ada" });
  const before = { a: "1", b: "null", c: "tea", d: "é", e: "x\r\ny\r\n", f: "one" };
  const table = { a: 1, b: null, c: "tea ", d: "e\u0301", e: "x\r\ny\n", f: "two" };
  for (const value of [before, table])
    await graphs.call(`/threads/${thread}/state`, { values: { table: value }, as_node: "ask" });
  await visit(browser, `${graphs.url}/inspector#thread=${thread}&tab=changes`, async (page) => {
    await sees(page, "ins", "two");
    const sides = (/** @type {string} */ tag) => page.locator(`${tag} > .json`).allTextContents();
    assert.deepEqual(await sides("del"), ['"1"', '"null"', '"tea"', '"\\u00e9"', '"y\\r"', "one"]);
    assert.deepEqual(await sides("ins"), ["1", "null", '"tea "', '"e\\u0301"', '"y"', "two"]);
  });
});
