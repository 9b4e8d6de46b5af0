import { numberOf } from "./ids.js";

/**
 * A checkpoint's place in the drawing. `passing` lanes go by it, and `joining` lanes come down into it.
 * @typedef {{checkpoint: Checkpoint, lane: number, passing: number[], joining: number[]}} Row
 */

/** The checkpoints that have been read, newest first, each in the lane of its branch. Lane 0 leads to the newest. */
export class Tree {
  /** @param {Checkpoint[]} checkpoints */
  constructor(checkpoints = []) {
    this.checkpoints = checkpoints;
    /** The parent that each lane waits for. @type {(string | null)[]} */
    const lanes = [];
    /** @type {Row[]} */
    this.rows = checkpoints.map((checkpoint) => {
      /** @type {[number[], number[]]} */
      const [passing, joining] = [[], []];
      lanes.forEach((awaited, lane) => {
        if (awaited) (awaited === checkpoint.id ? joining : passing).push(lane);
      });
      const free = lanes.indexOf(null, 1);
      const lane = joining[0] ?? (free < 0 ? lanes.length : free);
      for (const ended of joining) lanes[ended] = null;
      lanes[lane] = checkpoint.parent;
      return { checkpoint, lane, passing, joining };
    });
    this.lanes = lanes.length;
  }

  /** The row of the newest checkpoint whose number is at most this id's. @param {string} id */
  rowUpTo(id) {
    let [low, high] = [0, this.checkpoints.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (numberOf(this.checkpoints[middle]?.id ?? "") > numberOf(id)) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** @param {string | null} id */
  get(id) {
    const found = id ? this.checkpoints[this.rowUpTo(id)] : undefined;
    return found?.id === id ? found : undefined;
  }

  /** The checkpoint before the step that ran a nested graph. @param {string} graph */
  opening(graph) {
    return this.checkpoints[this.rowUpTo(graph)];
  }

  /** The ids of a checkpoint and its ancestors. @param {string} id */
  lineage(id) {
    const ids = new Set([id]);
    for (const checkpoint of this.checkpoints) {
      if (checkpoint.parent && ids.has(checkpoint.id)) ids.add(checkpoint.parent);
    }
    return ids;
  }
}
