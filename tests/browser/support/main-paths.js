// The inspector's main paths, for the tests that repeat them in another browser or on another database.

import { becomes, openTab, press, say, sees, seesNo } from "./browser.js";
import { RELEASE_NOTES } from "./model.js";

/** @typedef {(page: import("./browser.js").Page) => Promise<void>} Path */

/** From the first page of a server that runs the agent. @type {Path} */
export async function chatAndApprove(page) {
  await press(page, "agent");
  await say(page, RELEASE_NOTES);
  await sees(page, ".question", "Friday");
  await sees(page, ".node[data-state=waiting]", "review");
  await press(page, "Approve");
  await sees(page, ".message", "The notes are ready.");
  await becomes(page, "done");
}

/** With that thread open. @type {Path} */
export async function readHistoryAndDiff(page) {
  await sees(page, ".message", "The notes are ready.");
  await page.getByRole("option", { name: /start$|start \d/ }).click();
  await seesNo(page, ".message", "The notes are ready.");
  await openTab(page, "Changes");
  await press(page, "Compare from here");
  await press(page, "Back to the latest");
  await sees(page, "ins", "Ships on Friday");
  await openTab(page, "Conversation");
}

/** It makes a branch whose first message is "Say blue". @type {Path} */
export async function fork(page) {
  await page.getByRole("option", { name: /start$|start \d/ }).click();
  await sees(page, ".past");
  await page.keyboard.press("f");
  await page.locator("dialog .card:not([open]) summary", { hasText: "messages" }).click();
  const field = page.getByLabel("messages", { exact: true });
  await field.fill((await field.inputValue()).replace(RELEASE_NOTES, "Say blue"));
  await page.getByRole("dialog").getByRole("button", { name: "Fork" }).click();
  await sees(page, ".message", "You said: Say blue");
  await seesNo(page, ".message", RELEASE_NOTES);
}

/** For a sub-agent's report, which is in a call that must unfold. @type {Path} */
export async function search(page) {
  await page.getByLabel("Search threads").fill("no such words");
  await sees(page, ".thread-list", "No thread matches");
  await page.getByLabel("Search threads").fill("ÉXPORTS filt");
  await page.locator(".thread-match", { has: page.locator("mark", { hasText: "filters" }) }).click();
  await sees(page, ".past");
  await sees(page, ".message", "Exports are streamed");
}
