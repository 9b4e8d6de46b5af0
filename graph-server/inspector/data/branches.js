// The branches of a thread, and their names. A name is a bookmark of the checkpoint at which its branch starts.

import { numberOf, outerOf, pathOf } from "./ids.js";

/**
 * `bookmark` is the checkpoint that its name stands for, if somebody gave it that name.
 * @typedef {{name: string, bookmark: string | undefined, start: Checkpoint, tip: Checkpoint}} Branch
 */

/** The checkpoint of the thread's own graph that a fork at any depth added. @type {(id: string) => string} */
export const outermost = (id) => `${numberOf(pathOf(outerOf(id))[0] ?? id)}`;

/** The first name from `branch N` on that is free. @type {(number: number, used: Set<string>) => string} */
export function freeName(number, used) {
  while (used.has(`branch ${number}`)) number++;
  return `branch ${number}`;
}

/**
 * @param {Checkpoint[]} newestFirst Those of the thread's own graph.
 * @param {Record<string, string>} bookmarks
 * @returns {{all: Branch[], of: Map<string, Branch>}} All, oldest first, and the branch of each checkpoint.
 */
export function branchesOf(newestFirst, bookmarks) {
  // A fork in a nested graph is bookmarked at its copy of that graph's checkpoint, or at the edit after that.
  const starts = Object.entries(bookmarks).filter(([, id]) => !outerOf(id) || numberOf(id) < 2);
  const names = Map.groupBy(starts, ([, id]) => outermost(id));
  /** @type {Branch[]} */
  const all = [];
  /** @type {Map<string, Branch>} */
  const of = new Map();
  for (const checkpoint of newestFirst.toReversed()) {
    const { id, parent, source } = checkpoint;
    const [name = "", bookmark] = names.get(id)?.find(([, at]) => at === id || source === "fork") ?? [];
    const isNamedEdit = bookmark && (source === "fork" || source === "update");
    let branch = of.get(parent ?? "");
    // A rewind starts a branch only for the fork that comes with it.
    const isBare = branch?.start === branch?.tip && branch?.start.source === "fork" && !branch.bookmark;
    if (!branch || branch.tip.id !== parent || (isNamedEdit && !isBare)) {
      branch = { name, bookmark, start: checkpoint, tip: checkpoint };
      all.push(branch);
    } else if (isNamedEdit) {
      Object.assign(branch, { name, bookmark });
    }
    branch.tip = checkpoint;
    of.set(id, branch);
  }
  const used = new Set(Object.keys(bookmarks));
  all.forEach((branch, index) => {
    branch.name ||= index === 0 && !used.has("original") ? "original" : freeName(index + 1, used);
    used.add(branch.name);
  });
  return { all, of };
}
