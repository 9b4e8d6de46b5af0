// Where the time and the tokens went.

import { link } from "../data/route.js";
import { h, region } from "../ui/dom.js";
import { duration, nodes, number, time } from "../ui/format.js";
import { badge, table, unready } from "../ui/parts.js";

/** @typedef {import("../data/watch.js").Watch} Watch */

const MOST_ROWS = 50;

/** @type {(watch: Watch) => View} */
export function timings(watch) {
  const element = h("div", "scroll padded");
  const draw = region(element);

  function update() {
    const runs = watch.runs();
    draw([runs, watch.tree], () => {
      if (!runs) return unready({});
      const shown = runs.newest.slice(0, MOST_ROWS);
      return [
        h("h2", "section-title", "Whole thread, sub-agents included"),
        h("dl", "figures", figure("working time", duration(runs.working_ms)), Object.entries(runs.usage).map(counter)),
        h(
          "h2",
          "section-title",
          "Steps by node",
          watch.hasOlder && h("span", "count", `newest ${number(watch.tree.rows.length)}`),
        ),
        table("Steps by node", ["Node", "Share", "Steps", "Total", "Mean", "Slowest"], byNode(watch, runs.newest)),
        h(
          "h2",
          "section-title",
          "Runs",
          runs.total > shown.length && h("span", "count", `newest ${shown.length} of ${number(runs.total)}`),
        ),
        table("Runs", ["Run", "Started", "Took", "Tokens", "Status"], shown.map(runRow)),
      ];
    });
  }
  return { element, update };
}

/** @type {(label: string, value: string) => HTMLElement} */
const figure = (label, value) => h("div", {}, h("dt", {}, label), h("dd", {}, value));

/** @type {(counter: [string, number]) => HTMLElement} */
const counter = ([name, count]) =>
  name === "cost_nanos" ? figure("cost", (count / 1e9).toFixed(4)) : figure(name.replaceAll("_", " "), number(count));

/** Tasks that ran side by side share their step's time, so they share a row. @type {(watch: Watch, runs: Run[]) => import("../ui/dom.js").Child[][]} */
function byNode({ tree }, runs) {
  /** @type {Map<string, {steps: number, total: number, slowest: number, at: string}>} */
  const groups = new Map();
  for (const checkpoint of tree.checkpoints) {
    const took = tree.duration(checkpoint, runs);
    if (took === undefined) continue;
    const name = nodes([...new Set(checkpoint.ran)]);
    const group = groups.get(name) ?? { steps: 0, total: 0, slowest: -1, at: "" };
    groups.set(name, group);
    group.steps++;
    group.total += took;
    if (took > group.slowest) Object.assign(group, { slowest: took, at: checkpoint.id });
  }
  const sorted = [...groups].sort(([, a], [, b]) => b.total - a.total);
  const max = sorted.reduce((sum, [, { total }]) => sum + total, 0) || 1;
  return sorted
    .slice(0, MOST_ROWS)
    .map(([name, { steps, total, slowest, at }]) => [
      name,
      h("progress", { max, value: total, "aria-label": "Share of the time" }),
      number(steps),
      duration(total),
      duration(total / steps),
      h("a", { href: link({ at, tab: "changes" }) }, duration(slowest)),
    ]);
}

/** @type {(run: Run) => import("../ui/dom.js").Child[]} */
const runRow = (run) => [
  [`${run.number} `, h("span", "hint", Object.keys(run.start)[0]), run.error && h("div", "run-error", run.error)],
  time(run.started_ms),
  duration(run.working_ms ?? 0),
  run.usage?.total_tokens ? number(run.usage.total_tokens) : "–",
  badge(run.status),
];
