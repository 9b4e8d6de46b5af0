// Which node the time goes to. A load can only lengthen a hold, so each check is a bound that it cannot break.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as hold } from "node:timers/promises";
import { becomes, openTab, press, sees, seesNo, startBrowser, visit } from "./support/browser.js";
import { AGENT, asking, serve, workspace } from "./support/programs.js";
import { decide, startTurns, task } from "./support/turns.js";

/** @typedef {import("./support/browser.js").Page} Page */

const HOLD = 600;
/** The page rounds to a tenth of a second. */
const ROUNDING = 60;

let onHang = () => {};
const nextHang = () =>
  new Promise((resolve) => {
    onHang = () => resolve(undefined);
  });
const env = await startTurns(async (asked, replies) => {
  if (asked === "Delegate") return replies ? "Done." : [task("Work")];
  if (asked === "Delegate a nap") return [task("Nap")];
  if (asked === "Nap" && !replies) return [["execute", { command: "sleep 1" }]];
  if (asked === "Hang" || asked === "Nap") return new Promise(onHang);
  if (replies) return "Worked.";
  await hold(HOLD);
  return asked === "Work" ? [["edit_file", { file_path: "/a", old_string: "a", new_string: "b" }]] : null;
});
const browser = await startBrowser();
const server = await serve(workspace(), ["deepgraph", "serve", "--port", "0"], env);
after(() => Promise.all([browser.close(), server.stop()]));

/** @type {Record<string, number>} */
const UNITS = { ms: 1, s: 1000, min: 60_000 };
/** @type {(text: string | undefined) => number} */
const millis = (text = "") =>
  [...text.matchAll(/([\d.]+) (ms|s|min)/g)].reduce((sum, [, count, unit]) => sum + Number(count) * UNITS[unit], 0);

/** A node's row, once there is one that matches. @type {(page: Page, node: string, text?: RegExp) => Promise<{worked: number, waited: number}>} */
async function timesOf(page, node, text) {
  const rows = page.getByRole("table", { name: "Steps by node" }).getByRole("row");
  const row = rows.filter({ has: page.getByRole("cell", { name: node, exact: true }), hasText: text });
  await row.waitFor();
  const cells = await row.getByRole("cell").allInnerTexts();
  return { worked: millis(cells[3]), waited: millis(cells[4]) };
}

/** @type {(value: number, least: number, most: number) => void} */
const between = (value, least, most) =>
  assert.ok(value >= least - ROUNDING && value <= most + ROUNDING, `${value} is not from ${least} to ${most}`);

test("a step that spans runs has all its work, and the wait for a person is apart", async () => {
  const began = Date.now();
  const thread = await server.run("agent", asking("Delegate"));
  const paused = Date.now();
  await hold(HOLD);
  const answered = Date.now();
  await decide(server, thread);
  const all = Date.now() - began;
  /** @type {(times: {worked: number, waited: number}) => void} */
  const check = ({ worked, waited }) => {
    between(worked, HOLD, all - (answered - paused));
    between(waited, HOLD, all - HOLD);
  };
  await visit(browser, `${server.url}/inspector#thread=${thread}&tab=timings`, async (page) => {
    check(await timesOf(page, "tool"));
    const figure = async (/** @type {string} */ hasText) =>
      millis(await page.locator(".figures > div", { hasText }).innerText());
    check({ worked: await figure("working time"), waited: await figure("waiting time") });
    const model = await timesOf(page, "model");
    between(model.worked, 0, all - (answered - paused) - HOLD);
    assert.equal(model.waited, 0);
    const row = page.locator(".checkpoint", { hasText: "tool" }).locator(".checkpoint-time");
    between(millis(await row.innerText()), HOLD, all - (answered - paused));

    await openTab(page, "Sub-agents");
    await sees(page, ".nested-item", "waited");
    const [, worked, waited] = /worked (.*) · waited (.*)/.exec(await page.locator(".nested-item").innerText()) ?? [];
    check({ worked: millis(worked), waited: millis(waited) });
    await page.locator(".nested-item").click();
    await sees(page, "h1", "researcher");
    await openTab(page, "Timings");
    between((await timesOf(page, "review")).waited, HOLD, all - HOLD);
    between((await timesOf(page, "model")).worked, HOLD, all - (answered - paused));
  });
});

test("a wait that is still going on is shown", async () => {
  const thread = await server.run("agent", asking("Delegate"));
  await visit(browser, `${server.url}/inspector#thread=${thread}&tab=timings`, async (page) => {
    await sees(page, ".figures", "waiting since");
    await decide(server, thread);
    await seesNo(page, ".figures", "waiting since");
  });
});

test("a run that was killed has the work that its sub-agent had saved, and no more", async () => {
  const [folder, hangs] = [workspace(AGENT.replace(/^backend.*/m, "shell = true")), nextHang()];
  const settings = { ...env, HOME: workspace(""), PATH: `${process.env.PATH}` };
  const began = Date.now();
  const doomed = await serve(folder, ["deepgraph", "serve", "--port", "0", "--config", "agent.toml"], settings);
  const { thread_id: thread } = await doomed.call("/threads", {});
  await doomed.call(`/threads/${thread}/runs`, { assistant_id: "agent", input: asking("Delegate a nap") });
  await hangs;
  await doomed.kill();
  const all = Date.now() - began;
  const viewer = await serve(folder, ["deepgraph", "inspect", "--port", "0"], settings);
  after(viewer.stop);
  await visit(browser, `${viewer.url}/inspector#thread=${thread}&tab=timings`, async (page) => {
    between((await timesOf(page, "tool", /unfinished[\d.]+ (s|min)/)).worked, 1000, all);
  });
});

test("a call that fails is in its node's time, once for each try", async () => {
  const thread = await server.run("agent", asking("Fail"));
  await server.call(`/threads/${thread}/runs/wait`, { assistant_id: "agent" });
  await visit(browser, `${server.url}/inspector#thread=${thread}&tab=timings`, async (page) => {
    between((await timesOf(page, "model", /1 unfinished/)).worked, 2 * HOLD, Infinity);
  });
});

test("a call that is under way or cancelled is in its node's time", async () => {
  const { thread_id: thread } = await server.call("/threads", {});
  const hangs = nextHang();
  await server.call(`/threads/${thread}/runs`, { assistant_id: "agent", input: asking("Hang") });
  await hangs;
  await hold(HOLD);
  await visit(browser, `${server.url}/inspector#thread=${thread}&tab=timings`, async (page) => {
    between((await timesOf(page, "model", /1 unfinished/)).worked, HOLD, Infinity);
    await press(page, "Cancel");
    await becomes(page, "cancelled");
    await page.reload();
    between((await timesOf(page, "model", /1 unfinished/)).worked, HOLD, Infinity);
  });
});
