// What is on show, kept in the URL's hash.

import { redraw } from "./app.js";
import { draft } from "./drafts.js";
import { queryString } from "./http.js";
import { pathOf } from "./ids.js";

/**
 * `at` is empty while the page follows the newest checkpoint; `from` is what the changes are counted from.
 * `report` is a what-if's id, and counts while no thread is named. `match` is the checkpoint that a search led to.
 * @typedef {Record<"thread" | "graph" | "at" | "from" | "tab" | "file" | "report" | "match", string>} Route
 */

/** @returns {Route} */
function fromHash() {
  const hash = new URLSearchParams(location.hash.slice(1));
  const [thread = "", graph = "", at = "", from = "", tab = "", file = "", report = "", match = ""] = [
    "thread",
    "graph",
    "at",
    "from",
    "tab",
    "file",
    "report",
    "match",
  ].map((name) => hash.get(name) ?? "");
  return { thread, graph, at, from, tab, file, report, match };
}

export const route = fromHash();

/** @type {(change: Partial<Route>) => string} */
export const link = (change) => `#${queryString({ ...route, ...change })}`;

/** @type {(thread: string, graph?: string) => Partial<Route>} */
export const place = (thread, graph = "") => ({
  thread,
  graph,
  at: "",
  from: "",
  tab: "",
  file: "",
  report: "",
  match: "",
});

/** What was on show in a graph when it was left for one inside it. @type {(thread: string, graph: string) => {get(): Partial<Route>, set(view: Partial<Route>): void}} */
const leftAt = (thread, graph) => draft({}, "view", thread, graph);

/** An enclosing graph, at the step and tab at which it was left. @type {(thread: string, graph: string) => Partial<Route>} */
export const backTo = (thread, graph) => ({ ...place(thread, graph), ...leftAt(thread, graph).get() });

/** @param {Partial<Route>} change */
function move(change) {
  const { thread, graph, at, from, tab, file } = route;
  Object.assign(route, change);
  if (route.thread === thread && route.graph === graph) return;
  const goesIn = route.thread === thread && (!graph || pathOf(route.graph).includes(graph));
  leftAt(thread, graph).set(goesIn ? { at, from, tab, file } : {});
}

/** Shows a graph of a new branch. The way back from there leads to that branch too. @type {(thread: string, graph: string) => void} */
export function showLatest(thread, graph) {
  const latest = { at: "", from: "" };
  go(route.thread === thread && route.graph === graph ? latest : { ...place(thread, graph), tab: route.tab });
  leftAt(thread, "").set({ ...leftAt(thread, "").get(), ...latest });
}

/**
 * Moves within one graph replace the browser's history entry, so that Back does not retrace every step.
 * @param {Partial<Route>} change
 */
export function go(change) {
  const isAway = "thread" in change;
  move(change);
  if (isAway) save("pushState");
  else scheduleSave();
  redraw();
}

let saving = 0;
/** The address as the page last wrote or read it. */
let known = location.hash;

/** @param {"pushState" | "replaceState"} how */
function save(how) {
  history[how](null, "", link({}));
  known = location.hash;
}

/** Browsers refuse more than a few changes of address a second. */
function scheduleSave() {
  if (saving) return;
  saving = window.setTimeout(() => {
    saving = 0;
    // A link or Back changes the address some time before `hashchange` says so.
    if (location.hash === known) save("replaceState");
  }, 150);
}

addEventListener("hashchange", () => {
  known = location.hash;
  move(fromHash());
  redraw();
});
