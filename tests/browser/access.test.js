// The key, a prefix, and `deepgraph inspect`.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";
import { becomes, press, sees, seesNo, startBrowser, visit } from "./support/browser.js";
import { listen, RELEASE_NOTES, SLOWLY, startModel } from "./support/model.js";
import { asking, launch, serve, workspace } from "./support/programs.js";

const [browser, model] = await Promise.all([startBrowser(), startModel()]);
after(() => browser.close());

const INSPECT = ["deepgraph", "inspect", "runs.db", "--port", "0"];

/** @type {(folder: string, ...args: string[]) => Promise<number>} */
const deepgraph = async (folder, ...args) =>
  (await launch(folder, ["deepgraph", ...args, "--db", "runs.db"], model.env).ended)[0];

test("the page asks for the key, and uses it for the socket too", async (context) => {
  const key = "s3cret/(key)=";
  const server = await serve(workspace(), ["deepgraph", "serve", "--port", "0"], {
    ...model.env,
    DEEPGRAPH_API_KEY: key,
  });
  context.after(server.stop);
  const thread = await server.run("agent", asking("A private matter"));
  const use = async (/** @type {import("./support/browser.js").Page} */ page) => {
    await page.getByLabel("API key").fill("wrong");
    await press(page, "Continue");
    await sees(page, ".problem", "did not accept");
    assert.doesNotMatch(await page.content(), /private matter/);
    await page.getByLabel("API key").fill(key);
    await press(page, "Continue");
    await sees(page, ".message", "A private matter");
    await page.reload();
    await page.getByLabel("Message", { exact: true }).fill(SLOWLY);
    await press(page, "Send");
    await sees(page, ".streamed", "The first half");
    model.release();
    await becomes(page, "done");
    assert.doesNotMatch(page.url(), /s3cret/);
  };
  await visit(browser, `${server.url}/inspector#thread=${thread}`, use, { expected: /status of 401/ });
});

test("a user signs in to their own threads, and leaves nothing for the next", async (context) => {
  const keys = { ADA_API_KEY: "the-long-key-of-ada", BOB_API_KEY: "the-long-key-of-bob" };
  const users = `backend = { type = "state" }
    users.keys = [{ id = "ada", key_env = "ADA_API_KEY" }, { id = "bob", key_env = "BOB_API_KEY" }]`;
  const command = ["deepgraph", "serve", "--port", "0", "--config", "agent.toml"];
  const server = await serve(workspace(users), command, { ...model.env, ...keys, DEEPGRAPH_API_KEY: "s3cret" });
  context.after(server.stop);
  const { thread_id: thread } = await server.call("/threads", { metadata: { deepgraph_owner: "ada" } });
  await server.call(`/threads/${thread}/runs/wait`, { assistant_id: "agent", input: asking("A private matter") });
  const use = async (/** @type {import("./support/browser.js").Page} */ page) => {
    await page.getByLabel("API key").fill(keys.ADA_API_KEY);
    await press(page, "Continue");
    await sees(page, ".account", "ada");
    await page.getByLabel("Message", { exact: true }).fill(SLOWLY);
    await press(page, "Send");
    await sees(page, ".streamed", "The first half");
    model.release();
    await becomes(page, "done");
    await page.getByLabel("Message", { exact: true }).fill("An unsent private thought");
    await press(page, "Sign out");

    await page.getByLabel("API key").fill(`Bearer ${keys.BOB_API_KEY}`);
    await press(page, "Continue");
    await sees(page, ".account", "bob");
    await sees(page, ".thread-list", "No threads yet");
    await sees(page, "main", "no thread");
    const stored = await page.evaluate(() => JSON.stringify({ ...sessionStorage }));
    assert.doesNotMatch((await page.content()) + stored, /private|key-of-ada/);
  };
  await visit(browser, `${server.url}/inspector#thread=${thread}`, use, { expected: /status of 40[14]/ });
});

test("a thread from the command line can be approved once it is served", async (context) => {
  const folder = workspace();
  assert.equal(await deepgraph(folder, "run", "--quiet", "--thread", "mine/1", RELEASE_NOTES), 3);
  const server = await serve(folder, ["deepgraph", "serve", "--port", "0", "--db", "runs.db"], model.env);
  context.after(server.stop);
  await visit(browser, server.url, async (page) => {
    await page.locator(".thread-item").click();
    await press(page, "Approve");
    await sees(page, ".message", "The notes are ready.");
  });
});

test("inspect shows everything, offers no action and leaves the file as it was", async (context) => {
  const [folder, thread] = [workspace(), "../a b#1?"];
  assert.equal(await deepgraph(folder, "run", "--quiet", "--thread", thread, RELEASE_NOTES), 3);
  assert.equal(await deepgraph(folder, "bookmark", "drafted"), 0);
  const before = readFileSync(join(folder, "runs.db"));
  const server = await serve(folder, INSPECT);
  context.after(server.stop);
  await visit(browser, server.url, async (page) => {
    await page.locator(".thread-item").click();
    await sees(page, ".thread-id", thread);
    await sees(page, ".question", "Friday");
    await sees(page, ".bookmark", "drafted");
    await sees(page, ".node[data-state=waiting]", "review");
    await page.keyboard.press("f");
    await page.keyboard.press("n");
    const actions = page.getByRole("button", { name: /Approve|Edit|Reject|Fork|Send|Resume|New thread/ });
    assert.equal(await actions.or(page.getByRole("textbox")).or(page.getByRole("dialog")).count(), 0);
  });
  await assert.rejects(server.call("/threads", {}), /: 40[45] /);
  assert.equal(await server.stop(), 0);
  assert.ok(before.equals(readFileSync(join(folder, "runs.db"))));
});

test("inspect follows another process's writes, under a prefix, and says when the server is gone", async (context) => {
  const folder = workspace();
  assert.equal(await deepgraph(folder, "run", "--quiet", "--thread", "t", "Hello"), 0);
  const server = await serve(folder, INSPECT);
  context.after(server.stop);
  const proxy = createServer((asked, answer) => {
    const [, path] = asked.url?.match(/^\/tools\/agents(\/.*)/) ?? [];
    if (!path) return answer.writeHead(404).end();
    request(server.url + path, { headers: asked.headers }, (reply) =>
      reply.pipe(answer.writeHead(reply.statusCode ?? 500, reply.headers)),
    )
      .on("error", () => answer.destroy())
      .end();
  });
  const use = async (/** @type {import("./support/browser.js").Page} */ page) => {
    await sees(page, ".message", "You said: Hello");
    const run = deepgraph(folder, "run", "--quiet", "--thread", "t", SLOWLY);
    await sees(page, ".node[data-state=running]", "model");
    model.release();
    await sees(page, ".message", "The first half and the second.");
    await becomes(page, "done");
    assert.equal(await run, 0);
    assert.equal(await deepgraph(folder, "prune", "--keep", "2"), 0);
    await sees(page, ".history .count", /^2, pruned$/);
    await seesNo(page, ".notice");
    await server.stop();
    await sees(page, ".notice", "cannot be reached");
    await sees(page, ".message", "You said: Hello");
  };
  await visit(browser, `${await listen(proxy)}/tools/agents/inspector/#thread=t`, use, { expected: /net::ERR_/ });
});

test("inspect refuses a file that is missing, and does not create it", async () => {
  const folder = workspace();
  assert.equal((await launch(folder, INSPECT).ended)[0], 2);
  assert.throws(() => readFileSync(join(folder, "runs.db")), /ENOENT/);
});
