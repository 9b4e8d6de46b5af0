// Which sub-agents made a change to a file in the state. Those that ran side by side only propose their changes, and
// the step that merges them is the next one, which is another node's.

import { START } from "./ids.js";
import { isObject, textOf } from "./json.js";
import { query } from "./query.js";

/** @typedef {import("./watch.js").Watch} Watch */
/** @typedef {{call_id: string, changes: Record<string, {before: unknown, after: unknown}>}} Proposal */

/** The channel in which an agent keeps the proposals. */
const PROPOSALS = "subagent_changes";

/** @type {(change: Change) => Author[]} */
const authorsOf = ({ by, earlier = [], inside = [] }) => [
  ...earlier,
  ...(by ? [by] : []),
  ...inside.flatMap(authorsOf),
];

export class Merges {
  /** @type {Map<string, ReturnType<typeof query<"items">>>} */
  #asks = new Map();
  /** By the checkpoint that merged them. @type {Map<string, Proposal[]>} */
  #proposals = new Map();

  /** Reads what the authors of these changes to files merged, and says whether all is known. @type {(watch: Watch, changes: Change[]) => boolean} */
  read(watch, changes) {
    const outline = watch.outline();
    if (!outline?.channels.some(({ name }) => name === PROPOSALS)) return true;
    let isKnown = true;
    for (const { thread, checkpoint, node } of changes.flatMap(authorsOf)) {
      const at = thread === watch.thread && watch.tree.get(checkpoint)?.parent;
      if (!at || !node || node === START || node === "tool") continue;
      const ask = this.#asks.get(at) ?? query("items");
      this.#asks.set(at, ask);
      const { value, error } = ask({ thread, at, channel: PROPOSALS }, watch.past);
      this.#proposals.set(checkpoint, /** @type {Proposal[]} */ (value?.items ?? []));
      isKnown &&= Boolean(value || error);
    }
    return isKnown;
  }

  /** The ids of the calls whose sub-agents made a change to a file, or to a line of it, that `author` only merged. @type {(author: Author, path: string, change: Change) => string[]} */
  callsBehind(author, path, change) {
    const all = (this.#proposals.get(author.checkpoint) ?? []).filter(({ changes }) => Object.hasOwn(changes, path));
    const makers =
      all.length > 1 ? all.filter(({ changes }) => hasMade(changes[path] ?? {}, change, author.undone)) : all;
    return (makers.length ? makers : all).map(({ call_id }) => call_id);
  }
}

/** @type {(versions: {before?: unknown, after?: unknown}, change: Change, isUndone: boolean) => boolean} */
function hasMade({ before, after }, change, isUndone) {
  const isLine = isObject(change.at) && "line" in change.at;
  if (!isLine && !change.inside) {
    return JSON.stringify(after) === JSON.stringify((isUndone ? change.before : change.after) ?? null);
  }
  /** How many more times each line is there afterwards. @type {Map<unknown, number>} */
  const gains = new Map();
  for (const [text, gain] of /** @type {const} */ ([
    [before, -1],
    [after, 1],
  ])) {
    for (const line of textOf(text)?.split("\n") ?? []) gains.set(line, (gains.get(line) ?? 0) + gain);
  }
  return (change.inside ?? [change]).some((line) => {
    const [gone, came] = isUndone ? [line.after, line.before] : [line.before, line.after];
    return came === undefined ? (gains.get(gone) ?? 0) < 0 : (gains.get(came) ?? 0) > 0;
  });
}
