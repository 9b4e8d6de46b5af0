// Deleting a thread whose runs all wait.

import assert from "node:assert/strict";
import { call, fetchText } from "../http.js";
import { inTurns, ours, repeat, timed, withServer } from "./support.js";

/**
 * @import { Server } from "../program.js"
 * @import { Row, Setting } from "./support.js"
 */

/**
 * @param {Server} server
 * @param {number} runs
 */
async function timeToDelete({ url }, runs) {
  const thread = `${url}/threads/${(await call(`${url}/threads`, {})).thread_id}`;
  const body = { assistant_id: "echo", input: { messages: ["hello"] }, after_seconds: 3600 };
  await repeat(runs, 16, () => call(`${thread}/runs`, body));
  // The first use of `fetch` loads it.
  assert.equal((await fetch(thread)).status, 200);
  const time = await timed(async () => assert.equal((await fetch(thread, { method: "DELETE" })).status, 204));
  assert.equal((await fetch(thread)).status, 404);
  assert.match(await fetchText(`${url}/metrics`), /^deepgraph_runs_pending 0$/m);
  return time;
}

/** @type {(setting: Setting) => Promise<Row[]>} */
export async function deletion(setting) {
  /** @param {number} runs */
  const measure = (runs) => () => withServer(ours(setting), [], (server) => timeToDelete(server, runs));
  const [few, many] = await inTurns(3, measure(1000), measure(10_000));
  return [
    {
      work: "Deleting a thread with 10,000 waiting runs",
      measured: `${many.toFixed(0)} ms, ${(many / few).toFixed(1)} times the ${few.toFixed(0)} ms for 1,000`,
      target: "At most 12 times",
      isMet: many <= 12 * few,
    },
  ];
}
