// Runs a second on a graph of one node, each in a new thread, beside LangGraph's open JavaScript server.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { Agent } from "node:http";
import { json } from "node:stream/consumers";
import { send } from "../http.js";
import { ours, repeat, timed, withServer } from "./support.js";

/** @import { Row, Setting } from "./support.js" */

/** More than the peer has workers, so that none of those sleeps for want of a run. */
const CLIENTS = 64;

/**
 * The best of three rounds, so that the peer's code is compiled and its lists are still short in one of them.
 * @param {string} url
 * @param {string} graph
 * @param {number} runs In each round.
 */
async function runsASecond(url, graph, runs) {
  const agent = new Agent({ keepAlive: true });
  /** @param {number} number */
  const run = async (number) => {
    const input = { messages: [{ role: "user", content: `run ${number}` }] };
    const body = { assistant_id: graph, input, if_not_exists: "create" };
    const state = await json(await send(`${url}/threads/${randomUUID()}/runs/wait`, { body, agent }));
    const { messages } = /** @type {{messages: {content: string}[]}} */ (state);
    assert(messages[1]?.content.includes(`run ${number}`), JSON.stringify(state));
  };
  let best = 0;
  for (let round = 0; round < 3; round++) {
    best = Math.max(best, (1000 * runs) / (await timed(() => repeat(runs, CLIENTS, run))));
  }
  agent.destroy();
  return best;
}

/** @type {(setting: Setting) => Promise<Row[]>} */
export async function rate(setting) {
  const peer = process.env.REMOTE_GRAPH_URL;
  assert(peer, "`rate` needs the JavaScript server; run this through tests/remote/run.sh");
  const own = await withServer(ours(setting), [], (server) => runsASecond(server.url, "echo", 5000));
  const theirs = await runsASecond(peer, "chat", 500);
  return [
    {
      work: "Runs a second on a small graph",
      measured: `${own.toFixed(0)}, ${(own / theirs).toFixed(1)} times the JavaScript server's ${theirs.toFixed(0)}`,
      target: "At least 10 times",
      isMet: own >= 10 * theirs,
    },
  ];
}
