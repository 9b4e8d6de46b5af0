// Where the time and the tokens went.

import { nameOf } from "../data/ids.js";
import { link } from "../data/route.js";
import { totals } from "../data/timing.js";
import { h, region } from "../ui/dom.js";
import { duration, nodes, number, time } from "../ui/format.js";
import { badge, problem, table, unready } from "../ui/parts.js";

/** @typedef {import("../data/watch.js").Watch} Watch */
/** @typedef {import("../data/timing.js").Step} Step */
/** @typedef {import("../ui/dom.js").Child} Child */

const MOST_ROWS = 50;
const COLUMNS = ["Node", "Share", "Steps", "Worked", "Waited", "Mean", "Slowest"];
const ABOUT =
  "Work includes sub-agents, and tries that failed or were cancelled. Waiting is the time until a step went on " +
  "after a question, a timer, a signal or a stop.";

/** @type {(watch: Watch) => View} */
export function timings(watch) {
  const element = h("div", "scroll padded");
  const draw = region(element);

  function update() {
    if (watch.record?.status === "running") watch.timing.followRun();
    const [runs, steps] = [watch.runs(), watch.timing.steps(watch)];
    const { isLoaded, error } = watch.timing;
    draw([runs, steps, error], () => {
      if (error) return problem(error);
      if (!runs || !isLoaded) return unready({});
      const [shown, { periods }] = [runs.newest.slice(0, MOST_ROWS), watch.timing];
      const waited = [...steps.values()].reduce((sum, step) => sum + step.waited, 0);
      const last = periods.at(-1);
      const stillWaits =
        ["paused", "waiting"].includes(last?.status ?? "") &&
        last?.run === watch.record?.runs &&
        steps.has(watch.newest ?? "");
      const waiting = () => [
        (waited > 0 || !stillWaits) && figure("waiting time", waited ? duration(waited) : "none"),
        last && stillWaits && figure("waiting since", moment(last.end_ms)),
      ];
      // A run's record has its working time only up to its last save, and an imported one has none.
      const ofRuns = watch.graph ? [] : periods;
      const took = (/** @type {Run} */ { number, working_ms = 0 }) =>
        Math.max(working_ms, totals(ofRuns.filter(({ run }) => run === number)).worked);
      const worked = Math.max(runs.working_ms, totals(ofRuns).worked);
      const whole = [
        h("h2", "section-title", "Whole thread, sub-agents included"),
        h(
          "dl",
          "figures",
          figure("working time", duration(worked)),
          !watch.graph && waiting(),
          Object.entries(runs.usage).map(counter),
        ),
      ];
      const own = [
        h("h2", "section-title", nameOf(watch.graph)),
        h("dl", "figures", figure("working time", duration(totals(periods).worked)), waiting()),
      ];
      const byNodes = [
        h(
          "h2",
          "section-title",
          "Steps by node",
          watch.hasOlder && h("span", "count", `newest ${number(watch.tree.rows.length)}`),
        ),
        table("Steps by node", COLUMNS, byNode([...steps.values()])),
        h("p", "hint table-note", ABOUT),
      ];
      return [
        ...(watch.graph ? [...own, ...byNodes, ...whole] : [...whole, ...byNodes]),
        h(
          "h2",
          "section-title",
          "Runs",
          runs.total > shown.length && h("span", "count", `newest ${shown.length} of ${number(runs.total)}`),
        ),
        table(
          "Runs",
          ["Run", "Started", "Took", "Tokens", "Status"],
          shown.map((run) => runRow(run, took(run))),
        ),
      ];
    });
  }
  return { element, update };
}

/** The time of day, or for an earlier day the date. @param {number} ms */
function moment(ms) {
  const then = new Date(ms);
  const isToday = then.toDateString() === new Date().toDateString();
  return then.toLocaleString(undefined, isToday ? { timeStyle: "short" } : { dateStyle: "short" });
}

/** @type {(label: string, value: string) => HTMLElement} */
const figure = (label, value) => h("div", {}, h("dt", {}, label), h("dd", {}, value));

/** @type {(counter: [string, number]) => HTMLElement} */
const counter = ([name, count]) =>
  name === "cost_nanos" ? figure("cost", (count / 1e9).toFixed(4)) : figure(name.replaceAll("_", " "), number(count));

/** Tasks that ran side by side share their step's time, so they share a row. @type {(steps: Step[]) => Child[][]} */
function byNode(steps) {
  const groups = Map.groupBy(steps, ({ from }) => nodes([...new Set(from.next)].sort()));
  const rows = [...groups].map(([name, own]) => ({
    name,
    count: own.length,
    unfinished: own.filter(({ to }) => !to).length,
    worked: own.reduce((sum, { worked }) => sum + worked, 0),
    waited: own.reduce((sum, { waited }) => sum + waited, 0),
    slowest: own.reduce((slowest, step) => (step.worked > slowest.worked ? step : slowest)),
  }));
  const max = rows.reduce((sum, { worked }) => sum + worked, 0) || 1;
  return rows
    .sort((a, b) => b.worked - a.worked)
    .slice(0, MOST_ROWS)
    .map(({ name, count, unfinished, worked, waited, slowest }) => [
      name,
      h("progress", { max, value: worked, "aria-label": "Share of the work" }),
      [number(count), unfinished > 0 && h("div", "hint", `${number(unfinished)} unfinished`)],
      duration(worked),
      waited ? duration(waited) : "–",
      duration(worked / count),
      h(
        "a",
        { href: link({ at: (slowest.to ?? slowest.from).id, from: "", tab: slowest.to ? "changes" : "state" }) },
        duration(slowest.worked),
      ),
    ]);
}

/** @type {(run: Run, took: number) => Child[]} */
const runRow = (run, took) => [
  [`${run.number} `, h("span", "hint", Object.keys(run.start)[0]), run.error && h("div", "run-error", run.error)],
  time(run.started_ms),
  duration(took),
  run.usage?.total_tokens ? number(run.usage.total_tokens) : "–",
  badge(run.status),
];
