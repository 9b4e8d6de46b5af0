// 1,000 runs that arrive at once, as in load.js. Node's HTTP client needs longer to send them than the target allows
// in all, so the clients here are plain sockets, which are connected before the clock starts.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { call } from "../http.js";
import { inTurns, median, ours, withServer } from "./support.js";

/**
 * @import { Server } from "../program.js"
 * @import { Row, Setting } from "./support.js"
 */

const RUNS = 1000;

/**
 * @param {URL} url
 * @param {number} number
 */
async function prepare(url, number) {
  const thread = `/threads/${randomUUID()}`;
  const body = JSON.stringify({
    assistant_id: "slow",
    input: { remaining: 30, tag: `r${number}-` },
    config: { recursion_limit: 32 },
    stream_mode: ["values", "custom"],
    if_not_exists: "create",
  });
  const head = `POST ${thread}/runs/stream HTTP/1.1\r\nhost: ${url.host}\r\ncontent-type: application/json`;
  const socket = connect(Number(url.port), url.hostname);
  await once(socket, "connect");
  return { thread, socket, request: Buffer.from(`${head}\r\ncontent-length: ${body.length}\r\n\r\n${body}`) };
}

/**
 * The median milliseconds from sending a request to the head of its response.
 * @param {Server} server
 */
async function timeToBeAccepted(server) {
  const url = new URL(server.url);
  const clients = await Promise.all(Array.from({ length: RUNS }, (_, number) => prepare(url, number)));
  // Connections are taken in order, so the server now has them all.
  await call(`${server.url}/ok`);
  const times = clients.map(async ({ socket, request }) => {
    const sent = performance.now();
    socket.write(request);
    const [head] = await once(socket, "data");
    const time = performance.now() - sent;
    socket.pause();
    assert.match(String(head), /^HTTP\/1\.1 200 /);
    return time;
  });
  const middle = median(await Promise.all(times));
  for (const { thread, socket } of clients) {
    assert.equal((await call(`${server.url}${thread}/runs`)).length, 1);
    socket.destroy();
  }
  return middle;
}

/** @type {(setting: Setting) => Promise<Row[]>} */
export async function crowd(setting) {
  const { baseline } = setting;
  assert(baseline, "`crowd` needs --baseline");
  const [now, before] = await inTurns(
    5,
    () => withServer(ours(setting), [], timeToBeAccepted),
    () => withServer(baseline, [], timeToBeAccepted),
  );
  return [
    {
      work: "1,000 runs at once: median time to be accepted",
      measured: `${now.toFixed(0)} ms, ${(now / before).toFixed(2)} of the baseline's ${before.toFixed(0)} ms`,
      target: "At most 0.25",
      isMet: now <= before / 4,
    },
  ];
}
