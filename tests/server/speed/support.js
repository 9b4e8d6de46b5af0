// What the rows of speed.js share.

import assert from "node:assert/strict";
import { join } from "node:path";
import { startServer } from "../program.js";

/**
 * @import { Server } from "../program.js"
 * @typedef {{programs: string, baseline: string | undefined, scratch: string}} Setting
 * @typedef {{work: string, measured: string, target: string, isMet: boolean}} Row
 */

/** @param {Setting} setting */
export const ours = (setting) => join(setting.programs, "conformance-server");

/**
 * Gives `work` a server of its own. Without `--db`, that has a new database with SQLite's defaults.
 * @template T
 * @param {string} program
 * @param {string[]} flags
 * @param {(server: Server) => Promise<T>} work
 */
export async function withServer(program, flags, work) {
  const server = await startServer(["--grace", "0", ...flags], undefined, program);
  const result = await work(server);
  assert.equal(await server.stop("SIGTERM"), 0);
  return result;
}

/** @param {number[]} numbers */
export const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1] ?? Number.NaN;

/**
 * The milliseconds that `work` takes.
 * @param {() => Promise<unknown>} work
 */
export async function timed(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}

/**
 * Calls `work` `count` times in all, from `clients` loops.
 * @param {number} count
 * @param {number} clients
 * @param {(number: number) => Promise<unknown>} work
 */
export async function repeat(count, clients, work) {
  let begun = 0;
  const loop = async () => {
    while (begun < count) await work(begun++);
  };
  await Promise.all(Array.from({ length: clients }, loop));
}

/**
 * The median of each of two measurements, which take turns.
 * @param {number} rounds
 * @param {() => Promise<number>} first
 * @param {() => Promise<number>} second
 * @returns {Promise<[number, number]>}
 */
export async function inTurns(rounds, first, second) {
  /** @type {[number[], number[]]} */
  const [firsts, seconds] = [[], []];
  for (let round = 0; round < rounds; round++) {
    firsts.push(await first());
    seconds.push(await second());
  }
  return [median(firsts), median(seconds)];
}
