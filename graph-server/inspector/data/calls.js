// Which tool call ran which nested graph.

import { redraw } from "./app.js";
import { read } from "./http.js";
import { numberOf, outerOf, pathOf, taskOf } from "./ids.js";
import { isObject, listOf, textOf } from "./json.js";

/** @typedef {import("./watch.js").Watch} Watch */
/** @typedef {Routes["calls"]["starts"][number]} Start */
/** `isInDoubt` says that it is known only by the call's place in a reply, which an edit may have changed. @typedef {{graph: string, isInDoubt: boolean}} Ran */

/** The channel in which an agent keeps the id of the reply whose calls are running. */
const DISPATCH = "dispatch";
const RETRY_MS = 1500;
/** How many characters of its task a nested graph's title has. */
const TITLE = 160;

/** A call is named by its reply's id, and by its own id or else its place in that reply. @type {(reply: string | undefined, call: string | number) => string} */
const callKey = (reply, call) => JSON.stringify([reply, call]);

/**
 * For a graph that names no call, as in threads from before format 5: its task's payload lists the places of that
 * task's calls, and if there are several, the graph's id has the place of its own.
 * @param {Start} start
 */
function keyByPlace({ graph, given }) {
  const [payload, dispatch] = given ?? [];
  const reply = isObject(dispatch) ? textOf(dispatch.reply) : undefined;
  const places = listOf(payload).map((cleared) => isObject(cleared) && cleared.call);
  const [, , scope, occurrence] = graph.slice(graph.lastIndexOf("/") + 1).split(":");
  const place = places.length === 1 ? places[0] : places.find((it) => occurrence && `${it}` === scope);
  return reply && typeof place === "number" ? callKey(reply, place) : undefined;
}

/** Keeps up with how the graphs inside one graph began. Each is read once. */
export class Calls {
  /** @type {Start[]} */
  #starts = [];
  #known = 0;
  #past = "";
  #isReading = false;
  /** @type {{inputs: unknown[], graphs: Map<string, Ran[]>} | undefined} */
  #last;

  /** The titles of the graphs that are in doubt. @type {Map<string, string | null | undefined>} */
  #titles = new Map();

  /** The graphs that one of a reply's calls ran, on the branch on show. @type {(watch: Watch, reply: Message, index: number) => string[]} */
  ranBy(watch, { id, calls }, index) {
    const [graphs, call] = [this.#last?.graphs, calls[index]];
    const ran = (call && graphs?.get(callKey(id, call.id))) ?? graphs?.get(callKey(id, index)) ?? [];
    const isCertain = (/** @type {Ran} */ { graph, isInDoubt }) => {
      if (!isInDoubt) return true;
      if (!this.#titles.has(graph)) this.#readTitle(watch, graph);
      const texts = isObject(call?.args) ? Object.values(call.args).flatMap((value) => textOf(value) ?? []) : [];
      return texts.some((text) => [...text.trim()].slice(0, TITLE).join("") === this.#titles.get(graph));
    };
    return ran.filter(isCertain).map(({ graph }) => graph);
  }

  /** The graph of the last call with this id before a checkpoint of the branch on show. @type {(call: string, checkpoint: string) => string | undefined} */
  lastBefore(call, checkpoint) {
    const depth = pathOf(outerOf(checkpoint)).length;
    const round = (/** @type {string} */ graph) => numberOf(pathOf(graph)[depth] ?? "");
    return [...(this.#last?.graphs ?? [])]
      .flatMap(([key, ran]) => (JSON.parse(key)[1] === call ? ran.map(({ graph }) => graph) : []))
      .filter((graph) => round(graph) < numberOf(checkpoint))
      .sort((a, b) => round(a) - round(b))
      .at(-1);
  }

  /** Catches up with the thread, and gives a value that changes whenever `ranBy` may have. @param {Watch} watch */
  edition(watch) {
    if (watch.past !== this.#past) {
      [this.#starts, this.#known, this.#past, this.#titles] = [[], 0, watch.past, new Map()];
    }
    if (this.#known < watch.nested.length) this.#readMore(watch);
    const inputs = [this.#starts, this.#starts.length && watch.tree, this.#starts.length && watch.selected];
    if (!this.#last || inputs.some((input, index) => input !== this.#last?.inputs[index])) {
      this.#last = { inputs, graphs: this.#starts.length ? match(watch, this.#starts) : new Map() };
    }
    return this.#last;
  }

  /** @type {(watch: Watch, graph: string) => Promise<void>} */
  async #readTitle({ thread }, graph) {
    this.#titles.set(graph, undefined);
    this.#titles.set(graph, (await read("nested", { thread, graph }).catch(() => undefined))?.title);
    this.#last &&= { ...this.#last };
    redraw();
  }

  /** @param {Watch} watch */
  async #readMore(watch) {
    const [{ thread, graph, past }, outline] = [watch, watch.outline()];
    if (this.#isReading || !outline) return;
    this.#isReading = true;
    const channel = outline.channels.some(({ name }) => name === DISPATCH) ? DISPATCH : undefined;
    const page = await read("calls", { thread, graph, known: this.#known, channel }).catch(() => undefined);
    if (page && page.known > this.#known && past === this.#past) {
      [this.#starts, this.#known] = [this.#starts.concat(page.starts), page.known];
    } else {
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    this.#isReading = false;
    redraw();
  }
}

/** @type {(watch: Watch, starts: Start[]) => Map<string, Ran[]>} */
function match(watch, starts) {
  const depth = pathOf(watch.graph).length;
  const openingOf = (/** @type {string} */ graph) => watch.tree.opening(pathOf(graph)[depth] ?? "")?.id;
  const steps = stepsOnBranch(watch, new Set(starts.flatMap((it) => (it.is_copy && openingOf(it.graph)) || [])));
  const called = new Set(starts.flatMap(({ graph, call }) => (call ? graph : [])));
  const taskKey = (/** @type {string} */ graph) => [outerOf(graph), numberOf(graph), taskOf(graph)].join(" ");
  /** @type {Map<string, Ran[]>} */
  const graphs = new Map();
  for (const start of starts) {
    const { graph, call } = start;
    const [key, step] = [call ? callKey(call.item, call.id) : keyByPlace(start), steps.get(openingOf(graph) ?? "")];
    // A sub-agent's own calls are in another conversation.
    if (!key || !step || pathOf(outerOf(graph)).some((outer) => called.has(outer))) continue;
    // A call that was made again, as after a fork, has left its earlier graphs behind.
    const beside = graphs.get(key)?.filter((other) => taskKey(other.graph) === taskKey(graph)) ?? [];
    graphs.set(key, [...beside, { graph, isInDoubt: !call && step.isEditedSince }]);
  }
  return graphs;
}

/**
 * The checkpoints of the branch on show whose next step is a part of that branch, and did not lead to another.
 * @param {Watch} watch
 * @param {Set<string>} copies The forks that took over an unfinished step, with its nested graphs.
 */
function stepsOnBranch({ tree, selected }, copies) {
  /** @type {Map<string, {isEditedSince: boolean}>} */
  const steps = new Map();
  /** @type {Checkpoint | undefined} */
  let child;
  let isEditedSince = false;
  for (let checkpoint = tree.get(selected); checkpoint; checkpoint = tree.get(checkpoint.parent)) {
    const isNext = child && tree.checkpoints[tree.rowUpTo(child.id) + 1] === checkpoint;
    const goesOn = isNext && (child?.source !== "fork" || child.run !== null);
    if (!child || goesOn || (copies.has(child.id) && steps.has(child.id))) steps.set(checkpoint.id, { isEditedSince });
    isEditedSince ||= checkpoint.source === "fork" || checkpoint.source === "update";
    child = checkpoint;
  }
  return steps;
}
