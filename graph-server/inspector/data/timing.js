// How long each step worked and waited, from its checkpoints' times and the periods in which its graph was at work.

import { pathOf } from "./ids.js";
import { query } from "./query.js";

/**
 * The step after the checkpoint `from`. `to` is the checkpoint that it saved, if it has finished.
 * @typedef {{from: Checkpoint, to: Checkpoint | undefined, worked: number, waited: number}} Step
 */

/** How many nested graphs of one step are asked when its run was killed. */
const MOST_GRAPHS = 30;

/** The time in these periods, and in the gaps between them. @param {{start_ms: number, end_ms: number}[]} periods */
export function totals(periods) {
  let [worked, waited] = [0, 0];
  periods.forEach(({ start_ms, end_ms }, index) => {
    worked += Math.max(0, end_ms - start_ms);
    waited += Math.max(0, start_ms - (periods[index - 1]?.end_ms ?? start_ms));
  });
  return { worked, waited };
}

/**
 * A step goes on until its graph's next checkpoint, through any number of runs.
 * @param {Checkpoint[]} newestFirst
 * @param {Period[]} periods
 * @returns {Map<string, Step>} By the id of `from`.
 */
function stepsOf(newestFirst, periods) {
  const checkpoints = newestFirst.toReversed();
  // A run that was killed has no end, but worked at least until its last checkpoint.
  const lastSaved = new Map(checkpoints.map(({ run, time_ms }) => [run, time_ms]));
  const steps = new Map();
  let first = 0;
  checkpoints.forEach((from, index) => {
    const next = checkpoints[index + 1];
    const isFinished = next?.source === "loop";
    const follows = next?.parent === from.id;
    const isPruned = follows ? next.step !== from.step + 1 : isFinished;
    if (from.next.length === 0 || isPruned) return;
    /** @type {(period: Period | undefined) => boolean} */
    const isEarlier = (it) => it !== undefined && (from.run === null ? it.start_ms < from.time_ms : it.run < from.run);
    /** @type {(period: Period) => boolean} */
    const isLater = (it) =>
      next !== undefined &&
      (next.run === null ? it.start_ms >= next.time_ms : it.run > next.run - (isFinished ? 0 : 1));
    while (isEarlier(periods[first])) first++;
    const parts = [];
    for (let at = first, period = periods[at]; period && !isLater(period); period = periods[++at]) {
      const end = Math.max(period.end_ms, lastSaved.get(period.run) ?? 0);
      parts.push({ start_ms: Math.max(period.start_ms, from.time_ms), end_ms: Math.min(end, next?.time_ms ?? end) });
    }
    if (parts.length === 0 && isFinished && next.run === from.run)
      parts.push({ start_ms: from.time_ms, end_ms: next.time_ms });
    if (parts.length) steps.set(from.id, { from, to: isFinished ? next : undefined, ...totals(parts) });
  });
  return steps;
}

/**
 * A run that was killed also worked until the last checkpoint of the nested graphs in the step that it had reached.
 * @type {(watch: import("./watch.js").Watch, period: Period) => number}
 */
function lastSignOfWork(watch, { run, end_ms }) {
  const reached = watch.tree.checkpoints.find((checkpoint) => checkpoint.run !== null && checkpoint.run <= run);
  const children = new Set(watch.children().filter((child) => reached && watch.tree.opening(child) === reached));
  const inside = watch.nested.filter((graph) => pathOf(graph).some((outer) => children.has(outer)));
  const periods = inside.slice(-MOST_GRAPHS).flatMap((graph) => watch.summary(graph)?.periods ?? []);
  return Math.max(end_ms, ...periods.flatMap((period) => (period.run === run ? period.end_ms : [])));
}

/** Keeps up with the times of one graph. Only the periods that can have changed are read again. */
export class Timing {
  /** Oldest first. @type {Period[]} */
  periods = [];
  /** Why they could not be read. @type {string | undefined} */
  error;
  #ask = query("periods");
  /** @type {unknown} */
  #answer;
  #asked = { version: "", past: "", run: 0 };
  #second = 0;
  /** @type {{checkpoints: Checkpoint[], periods: Period[], steps: Map<string, Step>} | undefined} */
  #known;

  /** Until then, only the steps that lie within one run are known. */
  get isLoaded() {
    return Boolean(this.#answer);
  }

  /** Has the work that is under way read again, at most once a second. */
  followRun() {
    this.#second = Math.floor(Date.now() / 1000);
  }

  /** By the checkpoint before each. @param {import("./watch.js").Watch} watch */
  steps(watch) {
    const { thread, graph, newest, past, version } = watch;
    if (newest && version) this.#read({ thread, graph }, past, `${version} ${this.#second}`);
    for (const period of this.periods.filter(({ status }) => status === "abandoned")) {
      const end_ms = lastSignOfWork(watch, period);
      if (end_ms > period.end_ms) this.periods = this.periods.map((it) => (it === period ? { ...it, end_ms } : it));
    }
    const [{ periods }, { checkpoints }] = [this, watch.tree];
    if (this.#known?.checkpoints !== checkpoints || this.#known.periods !== periods) {
      this.#known = { checkpoints, periods, steps: stepsOf(checkpoints, periods) };
    }
    return this.#known.steps;
  }

  /** @type {(place: {thread: string, graph: string}, past: string, version: string) => void} */
  #read(place, past, version) {
    if (past !== this.#asked.past) [this.periods, this.#answer] = [[], undefined];
    if (version !== this.#asked.version) this.#asked = { version, past, run: this.periods.at(-1)?.run ?? 0 };
    const answer = this.#ask({ ...place, run: this.#asked.run, past }, version);
    if (answer === this.#answer || answer.params?.past !== past) return;
    [this.#answer, this.error] = [answer, answer.error];
    if (!answer.value) return;
    this.periods = this.periods.filter(({ run }) => run < Number(answer.params?.run)).concat(answer.value);
  }
}
