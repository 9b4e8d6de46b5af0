// Approving a change to a real file.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { becomes, press, sees, seesNo, startBrowser, visit } from "./support/browser.js";
import { startPlayedModel } from "./support/played-model.js";
import { asking, serve, workspace } from "./support/programs.js";

/** @typedef {import("./support/browser.js").Page} Page */
/** @typedef {[name: string, args: unknown]} Call */

const AGENT = `
interrupt_on = { write_file = true, edit_file = true }
permissions = [{ operations = ["read"], paths = ["/secret.txt"], mode = "deny" }]
`;
const [browser, model, folder] = [await startBrowser(), await startPlayedModel(), workspace(AGENT)];
const server = await serve(folder, ["deepgraph", "serve", "--port", "0"], model.env);
after(() => Promise.all([browser.close(), server.stop()]));

/** @type {(count: number, word?: string) => string} */
const lines = (count, word = "line") => Array.from({ length: count }, (_, at) => `${word} ${at + 1} "x"\n`).join("");

/** @type {(file_path: string, content: string) => Call} */
const write = (file_path, content) => ["write_file", { content, file_path }];

/** @type {(file_path: string, old_string: string, new_string: string) => Call} */
const edit = (file_path, old_string, new_string) => ["edit_file", { file_path, old_string, new_string }];

/** The model makes the calls of each turn, and those of the last wait. @type {(turns: Call[][], use: (page: Page, thread: string) => Promise<unknown>, width?: number) => Promise<void>} */
async function afterCalls(turns, use, width = 1440) {
  const running = server.run("agent", asking("Change it"));
  for (const calls of turns) (await model.asked()).end("", ...calls);
  const thread = await running;
  const viewport = { width, height: 780 };
  await visit(browser, `${server.url}/inspector#thread=${thread}`, (page) => use(page, thread), { viewport });
}

/** Whether something can be seen where it is, without scrolling. @type {(page: Page, selector: string) => Promise<boolean>} */
const isInView = (page, selector) =>
  page.locator(selector).evaluate((element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  });

/** @type {(page: Page) => Promise<string[]>} */
const changedLines = (page) => page.locator(".question :is(ins, del)").allTextContents();

/** @param {Page} page */
async function finish(page) {
  (await model.asked()).end("Done.");
  await becomes(page, "done");
}

for (const width of [1440, 390]) {
  test(`at ${width} px a long file's path and buttons stay in view, also while it is edited`, () =>
    afterCalls(
      [[write("/src/new.txt", lines(120))]],
      async (page) => {
        await sees(page, ".request-title", "/src/new.txta new file, +120 −0");
        for (const isEditing of [false, true]) {
          if (isEditing) await press(page, "Edit");
          for (const top of [0, 800, 1e6]) {
            await page.locator(".questions:has(.question)").evaluate((list, top) => list.scrollTo({ top }), top);
            assert.ok(await isInView(page, ".request-path"), `the path at ${top}`);
            assert.ok(await isInView(page, ".question .primary"), `the button at ${top}`);
            await (top < 1e6 ? sees : seesNo)(page, ".request.has-more");
          }
        }
        assert.equal(await page.evaluate(() => document.querySelector("main")?.scrollLeft), 0);
      },
      width,
    ));
}

test("a rewrite is a diff against the file, and its edit is plain text that outlasts another thread", () => {
  const file = join(folder, "plan.txt");
  writeFileSync(file, lines(120).replaceAll("\n", "\r\n"));
  const proposed = lines(120).replace("line 60", "sixty\u202e");
  const turns = /** @type {Call[][]} */ ([
    [["read_file", { file_path: "/plan.txt", limit: 200 }]],
    [write("/plan.txt", proposed)],
  ]);
  return afterCalls(turns, async (page, thread) => {
    await sees(page, ".request-title", "+1 −1");
    assert.deepEqual(await changedLines(page), ['60−line 60 "x"', '60+sixty\\u202e "x"']);
    await press(page, "56 unchanged lines");
    await sees(page, ".request-diff", 'line 1 "x"');

    await press(page, "Edit");
    const [field, mine] = [page.getByLabel("content"), lines(120).replace("line 7", "seven \\n")];
    assert.equal(await field.inputValue(), proposed);
    await sees(page, ".argument .changed", "\\u202e");
    await field.fill(mine);
    await seesNo(page, ".argument .changed", "\\u202e");
    await sees(page, ".question ins", "seven");
    await page.goto(`${server.url}/inspector#thread=${(await server.call("/threads", {})).thread_id}`);
    await seesNo(page, ".question");
    await page.goto(`${server.url}/inspector#thread=${thread}`);
    assert.equal(await field.inputValue(), mine);
    await press(page, "Edit as JSON");
    assert.equal(JSON.parse(await page.getByLabel("The arguments").inputValue()).content, mine);
    await press(page, "Edit as text");
    await press(page, "Run with these arguments");
    await finish(page);
    assert.equal(readFileSync(file, "utf8"), mine.replaceAll("\n", "\r\n"));
  });
});

test("each edit is shown on the file as the one before leaves it, and decisions outlast another thread", () => {
  writeFileSync(join(folder, "day.txt"), "Ships on Monday.\n");
  const calls = [edit("/day.txt", "Monday", "Friday"), edit("/day.txt", "Friday", "Friday week")];
  return afterCalls([calls], async (page, thread) => {
    await sees(page, ".question ins", "Ships on Friday week.");
    await press(page, "Reject");
    await page.keyboard.type("Too soon");
    await press(page, "Reject the call");
    await page.goto(`${server.url}/inspector#thread=`);
    await sees(page, ".welcome");
    await page.goto(`${server.url}/inspector#thread=${thread}`);
    await sees(page, ".request[data-state=made]", "Too soon");
    await sees(page, ".request[data-state=open]", "is not in the file, so this edit would fail");
  });
});

test("a file that has changed since its diff was drawn is shown again before anything is approved", () => {
  const file = join(folder, "pay.txt");
  writeFileSync(file, "Pay Ada\n");
  const args = { file_path: "/pay.txt", old_string: "Pay", new_string: "Fire", replace_all: true };
  return afterCalls([[["edit_file", args]]], async (page) => {
    await sees(page, ".question ins", "Fire Ada");
    writeFileSync(file, "Pay Ada\nPay Bo\n");
    await press(page, "Approve");
    await sees(page, ".question .problem", "/pay.txt changed");
    await sees(page, ".question ins", "Fire Bo");
    assert.equal(readFileSync(file, "utf8"), "Pay Ada\nPay Bo\n");
    await press(page, "Approve");
    await finish(page);
    assert.equal(readFileSync(file, "utf8"), "Fire Ada\nFire Bo\n");
  });
});

test("a diff has the line endings that the tool would write, however a path is spelt", () => {
  const files = { "lf.txt": "a\nb\n", "crlf.txt": "a\r\nb\r\n", "whole.txt": "a\r\nb\r\n" };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  const calls = [
    edit("/lf.txt", "a\r\nb", "c"),
    edit("/./lf.txt", "c", "d"),
    edit("/crlf.txt", "a\r", "a"),
    write("/whole.txt", "a\r\nb\n"),
  ];
  return afterCalls([calls], async (page) => {
    await sees(page, ".request-title", "/whole.txt");
    await seesNo(page, ".question .changed");
    const expected = ["1−a", "2−b", "1+c", "1−c", "1+d", "1−a\\u000d", "1+a", "2−b\\u000d", "2+b"];
    assert.deepEqual(await changedLines(page), expected);
    await press(page, "Approve all that are undecided");
    await finish(page);
    const written = Object.keys(files).map((name) => readFileSync(join(folder, name), "utf8"));
    assert.deepEqual(written, ["d\n", "a\nb\r\n", "a\r\nb\n"]);
  });
});

test("only a file that the agent may read, and asks to change, is shown", () => {
  for (const name of ["secret.txt", "other.txt"]) writeFileSync(join(folder, name), "swordfish\n");
  return afterCalls([[write("/secret.txt", "Mine\n")]], async (page, thread) => {
    await sees(page, ".question", /This replaces any file there.*permissions do not let it read/);
    assert.deepEqual(await changedLines(page), ["1+Mine"]);
    const other = await server.call(`/inspector/api/pending-file?thread=${thread}&path=/other.txt`);
    assert.deepEqual(other, { problem: "no call that waits for approval would change this file" });
  });
});

for (const backend of ["disk", "store"]) {
  test(`a user's diff is against their own file in the ${backend} backend, also in a sub-agent`, async (context) => {
    const agent = `backend = { type = "${backend}" }
      interrupt_on = { edit_file = true }
      users.keys = [{ id = "ada", key_env = "ADA_API_KEY" }]`;
    const [home, keys] = [workspace(agent), { ADA_API_KEY: "the-long-key-of-ada", DEEPGRAPH_API_KEY: "s3cret" }];
    writeFileSync(join(home, "day.txt"), "Nobody ships on Monday.\n");
    const shared = await serve(home, ["deepgraph", "serve", "--port", "0", "--config", "agent.toml"], {
      ...model.env,
      ...keys,
    });
    context.after(shared.stop);
    const { thread_id: thread } = await shared.call("/threads", { metadata: { deepgraph_owner: "ada" } });
    const running = shared.call(`/threads/${thread}/runs/wait`, { assistant_id: "agent", input: asking("Change it") });
    (await model.asked()).end("", write("/day.txt", "Ada ships on Monday.\n"));
    (await model.asked()).end("", ["task", { description: "Move it", subagent_type: "general-purpose" }]);
    (await model.asked()).end("", edit("/day.txt", "Monday", "Friday"));
    await running;
    const use = async (/** @type {Page} */ page) => {
      await page.getByLabel("API key").fill(keys.ADA_API_KEY);
      await press(page, "Continue");
      await sees(page, ".question ins", "Ada ships on Friday.");
    };
    await visit(browser, `${shared.url}/inspector#thread=${thread}`, use, { expected: /status of 401/ });
  });
}

test("below 1,000 px the todos are beside the conversation", () => {
  const todos = ["completed", "in_progress", "pending"].map((status, at) => ({ content: `Task ${at}`, status }));
  const use = async (/** @type {Page} */ page) => {
    await page.locator(".folded-todos summary", { hasText: "Todos1 of 3Task 1" }).click();
    await sees(page, ".folded-todos li", "Task 2");
    await page.setViewportSize({ width: 1200, height: 780 });
    await sees(page, ".todos li", "Task 2");
    await seesNo(page, ".folded-todos");
  };
  return afterCalls([[["write_todos", { todos }]], [write("/a.txt", "a")]], use, 999);
});
