// Drives concurrent streaming runs of the graph `slow`, then does so again with the server killed halfway.
// Every event and every final state is checked. Usage: load.js [--runs N] [--steps N]

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { call, fetchText, readStream, send } from "./http.js";
import { startServer } from "./program.js";

/**
 * @import { StreamEvent } from "./http.js"
 * @import { Server } from "./program.js"
 */

/** How long each step of `slow` sleeps. */
const STEP_MS = 300;
const DEADLINE_MS = 300_000;

const { values: flags } = parseArgs({
  options: { runs: { type: "string", default: "1000" }, steps: { type: "string", default: "30" } },
});
const [RUNS, STEPS] = [Number(flags.runs), Number(flags.steps)];
assert(Number.isInteger(RUNS) && RUNS > 0, "--runs must be a positive whole number");
assert(Number.isInteger(STEPS) && STEPS >= 4, "--steps must be a whole number, 4 or more");

/** @type {(tag: string, steps: number) => string[]} */
const entries = (tag, steps) => Array.from({ length: steps }, (_, done) => `${tag}${steps - done}`);

/** One client, with a thread and a tag of its own, so that an event in the wrong stream shows. */
class Client {
  thread = `/threads/${randomUUID()}`;
  /** The path of its run. */
  run = "";
  /** The entries of a second run, which waits behind the first. @type {string[]} */
  queued = [];
  /** @type {StreamEvent[]} */
  events = [];
  isComplete = false;
  /** Milliseconds from the request to each of these. */
  times = { accept: 0, first: 0, end: 0 };

  /** @param {number} number */
  constructor(number) {
    this.tag = `r${number}-`;
    this.log = entries(this.tag, STEPS);
  }

  /**
   * @param {Server} server
   * @param {boolean} isResumable
   * @param {(client: Client) => void} onTick
   */
  async stream(server, isResumable, onTick) {
    const started = performance.now();
    const body = {
      assistant_id: "slow",
      input: { remaining: STEPS, tag: this.tag },
      config: { recursion_limit: STEPS + 2 },
      stream_mode: ["values", "custom"],
      stream_resumable: isResumable,
      if_not_exists: "create",
    };
    const response = await send(`${server.url}${this.thread}/runs/stream`, { body });
    this.times.accept = performance.now() - started;
    this.run = response.headers["content-location"] ?? "";
    this.isComplete = await readStream(response, (event) => {
      this.events.push(event);
      if (event.name === "values") this.times.first ||= performance.now() - started;
      if (event.name === "custom") onTick(this);
    });
    this.times.end = performance.now() - started;
  }

  /** @param {Server} server */
  async enqueue(server) {
    const body = { assistant_id: "slow", input: { remaining: 2, tag: "next" } };
    (await send(`${server.url}${this.thread}/runs`, { body })).resume();
    this.queued = entries("next", 2);
  }

  /**
   * The events of the run from where `done` steps were saved: each step's tick, then its state.
   * @param {number} attempt
   * @param {number} done
   */
  expected(attempt, done) {
    /** @param {number} steps */
    const state = (steps) => ["values", { remaining: STEPS - steps, tag: this.tag, log: this.log.slice(0, steps) }];
    const steps = this.log.flatMap((tick, index) => (index < done ? [] : [["custom", { tick }], state(index + 1)]));
    return [["metadata", { run_id: this.run.split("/").at(-1), attempt }], state(done), ...steps];
  }

  /**
   * The stored thread has each step once, in its state and in its history.
   * @param {Server} server
   */
  async checkStored(server) {
    const base = server.url + this.thread;
    const [newest] = await call(`${base}/runs`);
    await call(`${base}/runs/${newest.run_id}/join`);
    const count = this.queued.length ? 2 : 1;
    /** @type {{status: string}[]} */
    const runs = await call(`${base}/runs`);
    assert.deepEqual(
      runs.map((run) => run.status),
      Array(count).fill("success"),
    );
    const log = [...this.log, ...this.queued];
    const { status, values } = await call(base);
    assert.deepEqual([status, values.remaining, values.log], ["idle", 0, log]);
    const history = await call(`${base}/history`, { limit: 2 * log.length + 10 });
    // A run's input takes two checkpoints.
    assert.equal(history.length, log.length + 2 * count);
  }
}

/** @param {StreamEvent[]} events */
const pairs = (events) => events.map(({ name, data }) => [name, data]);
/** @param {StreamEvent} [event] */
const savedSteps = (event) => /** @type {{log: string[]} | undefined} */ (event?.data)?.log.length ?? 0;
/** @param {StreamEvent} event */
const isState = (event) => event.name === "values";

/**
 * Asks the server itself: overlapping streams could as well be runs that wait in its queue.
 * @param {Server} server
 */
async function checkAllAreRunning(server) {
  const running = /^deepgraph_runs_running (\d+)$/m.exec(await fetchText(`${server.url}/metrics`))?.[1];
  assert.equal(Number(running), RUNS, "a run ended before the last had begun; give more --steps");
}

/**
 * Starts all clients at once. `begun` comes when each has had a step, and `halfway` with half of all steps.
 * @param {Server} server
 * @param {boolean} isResumable
 */
function launch(server, isResumable) {
  const clients = Array.from({ length: RUNS }, (_, number) => new Client(number));
  const [progress, stepped] = [new EventEmitter(), new Set()];
  let ticks = 0;
  /** @param {Client} client */
  const onTick = (client) => {
    if (stepped.add(client).size === RUNS) progress.emit("begun");
    if (++ticks >= (RUNS * STEPS) / 2) progress.emit("halfway");
  };
  const ended = Promise.all(clients.map((client) => client.stream(server, isResumable, onTick)));
  const [begun, halfway] = ["begun", "halfway"].map((mark) => Promise.race([once(progress, mark), ended]));
  return { clients, begun, halfway, ended };
}

/**
 * @param {string} name
 * @param {number[]} times
 */
function printTimes(name, times) {
  const sorted = times.toSorted((a, b) => a - b);
  /** @param {number} share */
  const cell = (share) => `${sorted[Math.ceil(share * sorted.length) - 1]?.toFixed(0)} ms`;
  console.log(`| ${name} | ${[0.5, 0.9, 0.99, 1].map(cell).join(" | ")} |`);
}

/** @param {string} title */
function printHeading(title) {
  console.log(`\n${title}\n\n| Time until | p50 | p90 | p99 | max |\n| --- | --- | --- | --- | --- |`);
}

/** @param {Server} server */
function usage(server) {
  if (process.platform !== "linux") return "The server's memory is measured only on Linux.";
  /** @param {string} file */
  const read = (file) => readFileSync(`/proc/${server.pid}/${file}`, "utf8");
  const peak = Number(/^VmHWM:\s*(\d+) kB/m.exec(read("status"))?.[1]) / 1024;
  // User and system time, in hundredths of a second.
  const [user, system] = read("stat").replace(/.*\) /, "").split(" ").slice(11, 13);
  return `The server's peak memory was ${peak.toFixed(0)} MiB, and its CPU time ${(Number(user) + Number(system)) / 100} s.`;
}

/** @param {string} database */
async function steady(database) {
  const server = await startServer(["--db", database]);
  const { clients, begun, ended } = launch(server, false);
  await begun;
  await checkAllAreRunning(server);
  await ended;
  const used = usage(server);
  for (const client of clients) {
    assert(client.isComplete, `the stream of ${client.run} was cut off`);
    assert.deepEqual(pairs(client.events), client.expected(1, 0));
  }
  await Promise.all(clients.map((client) => client.checkStored(server)));
  assert.equal(await server.stop("SIGTERM"), 0);

  printHeading(`${RUNS} runs of ${STEPS} steps, all running at once: none lost or failed.`);
  /** @param {keyof Client["times"]} name */
  const column = (name) => clients.map((client) => client.times[name]);
  printTimes("Accepted", column("accept"));
  printTimes("First state", column("first"));
  printTimes(`End (the steps sleep ${STEPS * STEP_MS} ms)`, column("end"));
  console.log(`\n${used}`);
}

/** @param {string} database */
async function killed(database) {
  const doomed = await startServer(["--db", database]);
  const { clients, begun, halfway, ended } = launch(doomed, true);
  await begun;
  const waiting = clients.filter((_, number) => number % 10 === 0);
  await Promise.all(waiting.map((client) => client.enqueue(doomed)));
  await checkAllAreRunning(doomed);
  await halfway;
  await doomed.stop("SIGKILL");
  await ended;

  const restarted = performance.now();
  const server = await startServer(["--db", database]);
  const ready = performance.now() - restarted;
  /** @param {Client} client */
  const rejoin = async (client) => {
    assert(!client.isComplete, `${client.run} ended before the kill; give more --steps`);
    /** @type {[StreamEvent[], StreamEvent[]]} */
    const [before, after] = [client.events, []];
    assert.deepEqual(pairs(before), client.expected(1, 0).slice(0, before.length));
    const headers = { "last-event-id": before.at(-1)?.id };
    const response = await send(`${server.url}${client.run}/stream`, { headers });
    let first = 0;
    const isComplete = await readStream(response, (event) => {
      after.push(event);
      if (isState(event)) first ||= performance.now() - restarted;
    });
    assert(isComplete, `the second stream of ${client.run} was cut off`);
    const saved = savedSteps(after.find(isState));
    assert(saved >= savedSteps(before.findLast(isState)), `${client.run} lost a step that it had reported`);
    assert.deepEqual(pairs(after), client.expected(2, saved));
    return { first, end: performance.now() - restarted, saved };
  };
  const results = await Promise.all(clients.map(rejoin));
  const used = usage(server);
  await Promise.all(clients.map((client) => client.checkStored(server)));
  assert.equal(await server.stop("SIGTERM"), 0);

  const saved = results.reduce((sum, result) => sum + result.saved, 0);
  printHeading(
    `Killed with ${RUNS} runs running, ${waiting.length} more queued and ${saved} of ${RUNS * STEPS} steps saved: ` +
      "all finished, and no step was applied twice. Times are from the restart.",
  );
  /** @param {"first" | "end"} name */
  const column = (name) => results.map((result) => result[name]);
  printTimes("First state", column("first"));
  printTimes("End", column("end"));
  console.log(`\nIt listened again after ${ready.toFixed(0)} ms. ${used}`);
}

const folder = mkdtempSync(join(tmpdir(), "deepgraph-load-"));
process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
setTimeout(() => assert.fail(`not finished after ${DEADLINE_MS} ms`), DEADLINE_MS).unref();
await steady(join(folder, "steady.db"));
await killed(join(folder, "killed.db"));
