// The shortcuts that help.js lists. None of them changes a thread by itself.

import { app } from "../data/app.js";
import { outerOf } from "../data/ids.js";
import { backTo, go, place } from "../data/route.js";
import { switchTheme } from "../ui/theme.js";
import { openFork } from "./fork.js";
import { openHelp } from "./help.js";
import { step } from "./history.js";
import { openRewindToSelected } from "./rewind.js";
import { showThreads } from "./sidebar.js";
import { openNewThread } from "./welcome.js";

/** @typedef {import("../data/watch.js").Watch} Watch */

/** @type {(selector: string) => HTMLElement[]} */
const all = (selector) => [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(selector))];

/** @param {number} by */
function moveThread(by) {
  const threads = all(".thread-item");
  const next = threads[threads.findIndex((thread) => thread.ariaCurrent) + by];
  next?.click();
  next?.scrollIntoView({ block: "nearest" });
}

/** @type {Record<string, () => unknown>} */
const ANYWHERE = {
  "?": openHelp,
  "/": () => {
    showThreads(true);
    all("#search")[0]?.focus();
  },
  J: () => moveThread(1),
  K: () => moveThread(-1),
  n: openNewThread,
  t: switchTheme,
  m: () => all(".composer textarea")[0]?.focus(),
  a: () => {
    const [question] = all(".question");
    question?.toggleAttribute("open", true);
    // Never a button, which the next space would press.
    /** @type {HTMLElement | undefined} */ (question?.querySelector("textarea, select") ?? question)?.focus();
  },
};

/** @type {Record<string, (watch: Watch) => unknown>} */
const IN_A_THREAD = {
  j: (watch) => step(watch, 1),
  k: (watch) => step(watch, -1),
  g: (watch) => step(watch, Number.POSITIVE_INFINITY),
  l: () => go({ at: "" }),
  f: openFork,
  r: openRewindToSelected,
  u: (watch) => watch.graph && go(backTo(watch.thread, outerOf(watch.graph))),
  d: (watch) => {
    const around = [watch.selected, watch.tree.get(watch.selected)?.parent];
    const child = watch.children().findLast((graph) => around.includes(watch.tree.opening(graph)?.id));
    if (child) go(place(watch.thread, child));
  },
};

/** @param {() => Watch | undefined} current */
export function listenToKeys(current) {
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || app.needsKey || all("dialog").length) return;
    const field = target instanceof HTMLElement && target.matches("input, textarea, select") ? target : undefined;
    if (key === "Escape") {
      field?.blur();
      showThreads(false);
    }
    if (field) return;
    const watch = current();
    if (/^[1-9]$/.test(key)) all("[role=tab]:not([hidden])")[Number(key) - 1]?.click();
    else if (ANYWHERE[key]) ANYWHERE[key]();
    else if (watch && IN_A_THREAD[key]) IN_A_THREAD[key](watch);
    else return;
    event.preventDefault();
  });
}
