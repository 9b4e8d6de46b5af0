// A chat of 1,000 prompts: the memory that its whole states take on their way out, and what the inspector asks in a turn.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { call, fetchText } from "../http.js";
import { median, ours, repeat, timed, withServer } from "./support.js";

/**
 * @import { Server } from "../program.js"
 * @import { Row, Setting } from "./support.js"
 */

const [SHORT, LONG] = [100, 1000];
const MB = 1e6;
const THREAD = "01900000-0000-7000-8000-000000000001";
/** With its tool call and its answer, a prompt adds a little over 3 KB to the state. */
const PROMPT = { role: "user", content: "This line of the prompt has nothing new to say.\n".repeat(26) };
const TURN = { assistant_id: "chatter", input: { messages: [PROMPT] } };

/**
 * The flags of a server whose thread has this many prompts.
 * @param {Setting} setting
 * @param {number} prompts
 */
async function chatOf(setting, prompts) {
  const flags = ["--db", join(setting.scratch, `chat-${prompts}.db`), "--chatter"];
  const input = { ...TURN.input, files: { "/notes.txt": "Nothing new." } };
  const turn = { ...TURN, input, stream_mode: "updates", if_not_exists: "create" };
  await withServer(ours(setting), flags, ({ url }) =>
    repeat(prompts, 1, () => fetchText(`${url}/threads/${THREAD}/runs/stream`, turn)),
  );
  return flags;
}

/**
 * The modes whose events about tasks and checkpoints hold whole states.
 * @param {string} thread
 * @param {(state: {messages: unknown[]}) => void} check
 */
async function statesOfSteps(thread, check) {
  for (const mode of ["tasks", "checkpoints", "debug"]) {
    const events = (await fetchText(`${thread}/runs/stream`, { ...TURN, stream_mode: mode })).split("\n\n");
    assert(!events.some((event) => event.startsWith("event: missed")), "an event was lost");
    const { length } = events.filter((event) => {
      if (!event.startsWith(`event: ${mode}\n`)) return false;
      const data = JSON.parse(event.slice(event.indexOf("{")));
      const { input, values = input } = data.payload ?? data;
      // The checkpoint of the input comes before the run's first state.
      if (!values?.messages) return false;
      check(values);
      return true;
    });
    assert(length >= 3, `\`${mode}\` gave ${length} states`);
  }
}

/**
 * Each request that gives whole states, twice, since the second finds what the first has left in memory.
 * @param {Server} server
 */
async function wholeStates({ url, pid }) {
  const thread = `${url}/threads/${THREAD}`;
  /** @type {(state: {messages: unknown[]}) => void} */
  const check = (state) => assert(state.messages.length > 4 * LONG);
  let stateBytes = 0;
  for (let round = 0; round < 2; round++) {
    const events = (await fetchText(`${thread}/runs/stream`, TURN)).split("\n\n");
    const states = events.filter((event) => event.startsWith("event: values\ndata: "));
    assert(states.length >= 4 && !events.some((event) => event.startsWith("event: missed")), "a state was lost");
    for (const state of states) check(JSON.parse(state.slice(state.indexOf("{"))));
    stateBytes = states[0]?.length ?? 0;
    await statesOfSteps(thread, check);
    check(await call(`${thread}/runs/wait`, TURN));
    check(await call(`${thread}/runs/${(await call(`${thread}/runs`))[0].run_id}/join`));
    check((await call(`${thread}/state`)).values);
    check((await call(thread)).values);
    const history = await call(`${thread}/history`, { limit: 10 });
    assert.equal(history.length, 10);
    for (const state of history) check(state.values);
  }
  const peak = Number(/^VmHWM:\s*(\d+) kB/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) * 1024;
  return { peak, stateBytes };
}

/**
 * The median time and size of what a page that follows the thread reads after a turn.
 * @param {Server} server
 */
async function inspectedTurn({ url }) {
  /** @type {[number[], number[]]} */
  const [times, sizes] = [[], []];
  for (let turn = 0; turn < 21; turn++) {
    await fetchText(`${url}/threads/${THREAD}/runs/stream`, { ...TURN, stream_mode: "updates" });
    let bytes = 0;
    /** @param {string} route */
    const read = async (route) => {
      const text = await fetchText(`${url}/inspector/api/${route}&thread=${THREAD}`);
      bytes += text.length;
      return text;
    };
    const time = await timed(async () => {
      const { record } = JSON.parse(await read("thread?known=0"));
      for (const route of ["history?limit=8", "state?", "outline?", "runs?", `periods?run=${record.runs - 1}`]) {
        await read(route);
      }
    });
    times.push(time);
    sizes.push(bytes);
  }
  return { time: median(times), bytes: median(sizes) };
}

/** @type {(setting: Setting) => Promise<Row[]>} */
export async function longThread(setting) {
  const [short, long] = [await chatOf(setting, SHORT), await chatOf(setting, LONG)];
  const { peak, stateBytes } = await withServer(ours(setting), long, wholeStates);
  const few = await withServer(ours(setting), short, inspectedTurn);
  const many = await withServer(ours(setting), long, inspectedTurn);
  /** @param {typeof few} turn */
  const shown = ({ time, bytes }) => `${time.toFixed(1)} ms and ${(bytes / 1000).toFixed(0)} KB`;
  return [
    {
      work: `Streams, results and histories of a state of ${(stateBytes / MB).toFixed(1)} MB`,
      measured: `A peak of ${(peak / MB).toFixed(0)} MB`,
      target: "Under 50 MB",
      isMet: peak < 50 * MB,
    },
    {
      work: `The inspector follows a turn after ${LONG} prompts`,
      measured: `${shown(many)}; after ${SHORT}, ${shown(few)}`,
      target: "At most 1.5 times, for both",
      isMet: many.time <= 1.5 * few.time && many.bytes <= 1.5 * few.bytes,
    },
  ];
}
