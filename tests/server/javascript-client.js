// The unmodified JavaScript client, @langchain/langgraph-sdk, against conformance-server.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after, describe, it } from "node:test";
import { Client } from "@langchain/langgraph-sdk";
import { startServer } from "./program.js";

const KEY = randomUUID();
const server = await startServer(["--extra", "--key", KEY]);

/** @param {string | null} apiKey */
const connect = (apiKey) => new Client({ apiUrl: server.url, apiKey, callerOptions: { maxRetries: 0 } });
const client = connect(KEY);
const { assistants, runs, store, threads } = client;

const newThread = async () => (await threads.create()).thread_id;
/** @param {string} content */
const saying = (content) => ({ input: { messages: [{ type: "human", content }] } });
/** @type {(remaining: number, tag?: string) => {input: Record<string, unknown>}} */
const ticking = (remaining, tag = "a") => ({ input: { remaining, tag } });

/**
 * The client's types leave a graph's values open.
 * @typedef {Record<string, any>} Fields
 * @typedef {{event: string, data: any, id?: unknown}} Part
 */

/** @param {unknown} value */
const fields = (value) => /** @type {Fields} */ (value);
/** @param {unknown} values */
const contents = (values) => fields(values).messages.map((/** @type {Fields} */ message) => message.content);
/** @type {(parts: Part[], event: string) => Part["data"][]} */
const dataOf = (parts, event) => parts.filter((part) => part.event === event).map((part) => part.data);

/**
 * @param {AsyncIterable<Part>} stream
 * @param {(part: Part) => boolean} [isLast] Leaves the stream early.
 */
async function collect(stream, isLast) {
  const parts = [];
  for await (const part of stream) {
    parts.push(part);
    if (isLast?.(part)) break;
  }
  return parts;
}

describe("the JavaScript client", { concurrency: true, timeout: 120_000 }, () => {
  after(() => server.stop("SIGKILL"));

  it("needs the key", async () => {
    for (const stranger of [connect(null), connect("wrong")]) {
      await assert.rejects(stranger.threads.create(), { status: 401 });
      await assert.rejects(collect(stranger.runs.stream(null, "echo", saying("hi"))), { status: 401 });
    }
  });

  it("joins a thread's runs", async () => {
    const threadId = await newThread();
    await runs.wait(threadId, "echo", saying("hi"));
    const stream = threads.joinStream(threadId, { streamMode: "lifecycle", lastEventId: "-" });
    const parts = await collect(stream, (part) => part.data.status === "run_done");
    assert.deepEqual([parts.length, parts[1].data.run_id], [2, parts[0].data.run_id]);
  });

  it("finds assistants, with their graphs and schemas", async () => {
    const [approve, ...others] = await assistants.search({ graphId: "approve" });
    assert.deepEqual([approve.graph_id, others], ["approve", []]);
    assert.deepEqual(await assistants.get(approve.assistant_id), approve);
    const { edges } = await assistants.getGraph(approve.assistant_id, { xray: true });
    const drawn = edges.map(({ source, target }) => `${source} ${target}`).sort();
    assert.deepEqual(drawn, ["__start__ ask", "ask finish", "finish __end__"]);
    assert(fields((await assistants.getSchemas(approve.assistant_id)).state_schema).properties.request);
  });

  it("creates, labels, finds, copies and deletes threads", async () => {
    const [threadId, metadata] = [randomUUID(), { owner: randomUUID() }];
    assert.equal((await threads.create({ threadId, metadata })).status, "idle");
    await assert.rejects(threads.create({ threadId }), { status: 409 });
    assert.deepEqual((await threads.create({ threadId, ifExists: "do_nothing" })).metadata, metadata);
    assert.deepEqual((await threads.update(threadId, { metadata: { n: 1 } })).metadata, { ...metadata, n: 1 });
    await runs.wait(threadId, "echo", saying("hi"));
    const [found, ...others] = await threads.search({ metadata, sortBy: "updated_at", sortOrder: "desc" });
    assert.deepEqual([found.thread_id, contents(found.values), others], [threadId, ["hi", "echo: hi"], []]);
    const copy = await threads.copy(threadId);
    assert.equal(await threads.count({ metadata }), 2);
    await threads.delete(threadId);
    await assert.rejects(threads.get(threadId), { status: 404 });
    assert.deepEqual(contents((await threads.getState(copy.thread_id)).values), ["hi", "echo: hi"]);
  });

  it("waits for a run, with or without a thread, and throws its failure", async () => {
    assert.deepEqual(contents(await runs.wait(null, "echo", saying("hi"))), ["hi", "echo: hi"]);
    const thread = await newThread();
    await assert.rejects(runs.wait(thread, "echo", saying("fail")), /^Error: [A-Z_]+: .*reply/);
    assert.equal((await threads.get(thread)).status, "error");
    assert.equal((await collect(runs.stream(null, "echo", saying("fail")))).at(-1)?.event, "error");
  });

  it("queues, joins, lists and deletes background runs", async () => {
    const thread = await newThread();
    const first = await runs.create(thread, "slow", ticking(2));
    const second = await runs.create(thread, "slow", { ...ticking(1, "b"), metadata: { n: 2 } });
    assert.deepEqual(fields(await runs.join(thread, second.run_id)).log, ["a2", "a1", "b1"]);
    assert.equal(fields((await runs.get(thread, second.run_id)).metadata).n, 2);
    const listed = async () => (await runs.list(thread, { status: "success" })).map((run) => run.run_id);
    assert.deepEqual(await listed(), [second.run_id, first.run_id]);
    await runs.delete(thread, first.run_id);
    assert.deepEqual(await listed(), [second.run_id]);
  });

  it("is refused on a busy thread, and cancels", async () => {
    const thread = await newThread();
    const { run_id } = await runs.create(thread, "slow", ticking(1000));
    await assert.rejects(runs.create(thread, "slow", { ...ticking(1), multitaskStrategy: "reject" }), { status: 409 });
    await runs.cancel(thread, run_id, true);
    assert.equal((await runs.get(thread, run_id)).status, "interrupted");
  });

  it("streams several modes, and learns the run's id", async () => {
    const thread = await newThread();
    /** @type {unknown[]} */
    const created = [];
    const stream = runs.stream(thread, "slow", {
      ...ticking(1),
      streamMode: ["values", "updates", "custom"],
      onRunCreated: (run) => created.push(run),
    });
    const [metadata, ...parts] = await collect(stream);
    assert.deepEqual(created, [{ run_id: metadata.data.run_id, thread_id: thread }]);
    assert.deepEqual(
      parts.map(({ event, data }) => [event, data]),
      [
        ["values", { remaining: 1, tag: "a", log: [] }],
        ["custom", { tick: "a1" }],
        ["updates", { tick: { remaining: 0, log: ["a1"] } }],
        ["values", { remaining: 0, tag: "a", log: ["a1"] }],
      ],
    );
  });

  it("streams token chunks that add up to the saved message", async () => {
    const stream = runs.stream(null, "tokens", { ...saying("hi"), streamMode: ["messages-tuple", "values"] });
    const parts = await collect(stream);
    const saved = dataOf(parts, "values").at(-1).messages.at(-1);
    const chunks = dataOf(parts, "messages");
    assert(chunks.length > 1);
    assert.equal(chunks.map(([chunk]) => chunk.content).join(""), saved.content);
    for (const [chunk, origin] of chunks) {
      assert.deepEqual([chunk.type, chunk.id, typeof origin.langgraph_node], ["AIMessageChunk", saved.id, "string"]);
    }
  });

  it("streams subgraphs only when asked to", async () => {
    for (const streamSubgraphs of [false, true]) {
      const parts = await collect(runs.stream(null, "nested", { input: {}, streamMode: "updates", streamSubgraphs }));
      assert.notDeepEqual(dataOf(parts, "updates"), []);
      assert.equal(
        parts.some(({ event }) => /^updates\|\w+:/.test(event)),
        streamSubgraphs,
      );
    }
  });

  it("is interrupted, and resumes by value or by id", async () => {
    for (const isById of [false, true]) {
      const thread = await newThread();
      const parts = await collect(runs.stream(thread, "approve", { input: { request: "ship" } }));
      const [asked] = dataOf(parts, "values").at(-1).__interrupt__;
      assert.deepEqual(asked.value, { request: "ship" });
      const { next, tasks, checkpoint } = await threads.getState(thread, undefined, { subgraphs: true });
      assert.deepEqual([next, tasks[0].interrupts], [["ask"], [asked]]);
      assert.equal((await threads.get(thread)).status, "interrupted");
      // As the React hook does, it names the checkpoint that it answers at.
      const command = { resume: isById ? { [asked.id]: "yes" } : "yes" };
      assert.equal(fields(await runs.wait(thread, "approve", { command, checkpoint })).result, "ship: yes");
    }
  });

  it("stops at a breakpoint, edits the state and goes on", async () => {
    const thread = await newThread();
    await runs.wait(thread, "echo", { ...saying("hi"), interruptBefore: ["reply"] });
    const { values, next } = await threads.getState(thread);
    assert.deepEqual(next, ["reply"]);
    await threads.updateState(thread, { values: { messages: [{ ...fields(values).messages[0], content: "bye" }] } });
    assert.deepEqual(contents(await runs.wait(thread, "echo", { input: null })), ["bye", "echo: bye"]);
  });

  it("pages through history, and branches from a checkpoint", async () => {
    const thread = await newThread();
    for (const text of ["one", "two"]) await runs.wait(thread, "echo", saying(text));
    const history = await threads.getHistory(thread);
    assert.deepEqual(
      history.map((state) => state.metadata?.step),
      [4, 3, 2, 1, 0, -1],
    );
    const { checkpoint } = history[3];
    const before = { configurable: { checkpoint_id: history[2].checkpoint.checkpoint_id } };
    assert.deepEqual(await threads.getHistory(thread, { before, limit: 2 }), history.slice(3, 5));
    for (const named of [checkpoint, checkpoint.checkpoint_id ?? ""]) {
      assert.deepEqual(await threads.getState(thread, named), history[3]);
    }
    const branch = await runs.wait(thread, "echo", { ...saying("other"), checkpoint });
    assert.deepEqual(contents(branch), ["one", "echo: one", "other", "echo: other"]);
  });

  it("rejoins a stream where it left it", async () => {
    const thread = await newThread();
    const left = new AbortController();
    const stream = runs.stream(thread, "slow", {
      ...ticking(3),
      streamMode: ["custom", "updates", "values"],
      streamResumable: true,
      signal: left.signal,
    });
    const begun = await collect(stream, ({ event }) => event === "custom");
    left.abort();
    const run = begun[0].data.run_id;
    const rest = await collect(runs.joinStream(thread, run, { lastEventId: String(begun.at(-1)?.id) }));
    assert.deepEqual(dataOf([...begun, ...rest], "custom"), [{ tick: "a3" }, { tick: "a2" }, { tick: "a1" }]);
    const again = await collect(runs.joinStream(thread, run, { lastEventId: "-1", streamMode: ["custom", "updates"] }));
    assert.deepEqual(
      again,
      [...begun, ...rest].filter(({ event }) => event !== "values"),
    );
  });

  it("follows a deep agent through its sub-agent and an approval", async () => {
    const thread = await newThread();
    const stream = runs.stream(thread, "agent", {
      ...saying("Go"),
      streamMode: ["values", "messages-tuple"],
      streamSubgraphs: true,
    });
    const parts = await collect(stream);
    assert(parts.some(({ event }) => event.startsWith("messages|")));
    const [{ value }] = dataOf(parts, "values").at(-1).__interrupt__;
    const decisions = value.action_requests.map(() => ({ type: "approve" }));
    const { messages, __interrupt__ } = fields(
      await runs.wait(thread, "agent", { command: { resume: { decisions } } }),
    );
    const [result, answer] = messages.slice(-2);
    assert.deepEqual([result.type, result.status, answer.type, __interrupt__], ["tool", "success", "ai", undefined]);
  });

  it("puts, gets, searches, lists and deletes items of the store", async () => {
    const user = randomUUID();
    await store.putItem([user, "notes"], "a", { topic: "cats" });
    await store.putItem([user, "notes"], "b", { topic: "dogs" });
    const item = await store.getItem([user, "notes"], "a");
    assert.deepEqual([item?.value, Number.isNaN(Date.parse(item?.createdAt ?? ""))], [{ topic: "cats" }, false]);
    const { items } = await store.searchItems([user], { filter: { topic: "dogs" } });
    assert.deepEqual(
      items.map(({ key }) => key),
      ["b"],
    );
    assert.deepEqual(await store.listNamespaces({ prefix: [user] }), { namespaces: [[user, "notes"]] });
    await store.deleteItem([user, "notes"], "a");
    assert.equal(await store.getItem([user, "notes"], "a"), null);
  });
});
