// What the page can do to a thread, all through LangGraph's protocol.

import { refreshList } from "./app.js";
import { draft } from "./drafts.js";
import { insist, isLost, isPassing, newKey, pause, read, reasonOf, request } from "./http.js";
import { isObject, listOf, textOf } from "./json.js";
import { FILES_DIFFER } from "./live.js";
import { toMessage } from "./messages.js";
import { go, place, showLatest } from "./route.js";

/** @typedef {import("./watch.js").Watch} Watch */

/** @type {(place: {thread: string}, rest: string) => string} */
const under = ({ thread }, rest) => `threads/${encodeURIComponent(thread)}/${rest}`;

/** @type {(value: unknown) => Fields} */
const fieldsOf = (value) => (isObject(value) ? value : {});

/** The id of a new thread whose request had no answer, and which may therefore exist. @type {Map<string, string>} */
const unanswered = new Map();

/** @param {string} graph */
export async function startThread(graph) {
  const thread_id = unanswered.get(graph) ?? newKey();
  unanswered.set(graph, thread_id);
  const thread = fieldsOf(
    await insist("threads", { thread_id, if_exists: "do_nothing", metadata: { graph_id: graph } }),
  );
  unanswered.delete(graph);
  go(place(`${thread.thread_id}`));
  refreshList();
}

/**
 * A busy thread refuses it, since by its turn the thread would not be as the user saw it.
 * @param {string} thread
 * @param {string | null} graph
 * @param {Fields} body
 * @param {string} key The server starts one run for a key, however often it is asked.
 */
export async function startRun(thread, graph, body, key = newKey()) {
  const order = { assistant_id: graph, multitask_strategy: "reject", metadata: { request_key: key }, ...body };
  return `${fieldsOf(await insist(under({ thread }, "runs"), order)).run_id}`;
}

/** The run that was started with a key, if its request has arrived. @type {(thread: string, key: string) => Promise<string | undefined>} */
export async function runWithKey(thread, key) {
  const runs = listOf(await request(under({ thread }, "runs?limit=100"))).map(fieldsOf);
  return textOf(runs.find(({ metadata }) => fieldsOf(metadata).request_key === key)?.run_id);
}

/**
 * Starts a run with a `command`. Without one, the thread carries on.
 * @param {Watch} watch
 * @param {Fields} body
 */
export async function run(watch, body) {
  await startRun(watch.thread, watch.assistant, body).finally(() => watch.refresh());
}

/** @type {(watch: Watch, name: string, value: unknown, key: string) => Promise<unknown>} */
export const sendSignal = (watch, name, value, key) =>
  insist(under(watch, "signals"), { name, value, key }).finally(() => watch.refresh());

/** Gives input to the run that is going on. If that has just ended, the server starts another. @type {(thread: string, input: Fields, key: string) => Promise<unknown>} */
export const steer = (thread, input, key) => insist(under({ thread }, "inbox"), { input, key });

/** Waits out an outage. @type {<T>(ask: () => Promise<T>) => Promise<T>} */
async function onceReachable(ask) {
  for (;;) {
    try {
      return await ask();
    } catch (error) {
      if (!isPassing(error)) throw error;
    }
    await pause(2000);
  }
}

/**
 * A file that a call in `graph` asks to change. A patient reading waits out an outage, and never throws.
 * @type {(watch: Watch, graph: string, path: string, isPatient: boolean) => Promise<Routes["pending-file"]>}
 */
export function readPendingFile({ thread }, graph, path, isPatient) {
  const ask = () => read("pending-file", { thread, graph, path });
  return isPatient ? onceReachable(ask).catch((error) => ({ problem: reasonOf(error) })) : ask();
}

/** Takes the unread messages out of the thread's inbox, and gives their texts. @param {Watch} watch */
export async function withdraw(watch) {
  const { thread } = watch;
  // If the reply is lost, this is the only copy of the messages.
  const before = await read("thread", { thread, whole: "true" });
  const sent = await request(under(watch, "inbox/withdraw"), {})
    .catch(async (error) => {
      if (!isLost(error)) throw error;
      const now = await onceReachable(() => read("thread", { thread }));
      if (now.unread.length || now.record.runs !== before.record.runs) throw error;
      return before.unread;
    })
    .finally(() => watch.refresh());
  return listOf(sent).flatMap(
    (input) => textOf(input) ?? listOf(fieldsOf(input).messages).map((it) => toMessage(it).text),
  );
}

/** The ids of the unfinished runs, the queued ones first. @param {string} thread */
export async function activeRuns(thread) {
  const ids = [];
  for (const status of ["pending", "running"]) {
    const runs = listOf(await request(under({ thread }, `runs?status=${status}&limit=100`)));
    ids.push(...runs.map((run) => `${fieldsOf(run).run_id}`));
  }
  return [...new Set(ids)];
}

/** @type {(thread: string, run: string) => Promise<{isOver: boolean, isDone: boolean, error: string | undefined}>} */
export async function runState(thread, run) {
  const { status, error } = fieldsOf(await request(under({ thread }, `runs/${run}`)));
  const { error: code, message } = fieldsOf(error);
  // That message is for a client without the page, which offers the rewind itself.
  const why = code === FILES_DIFFER ? "the files have to be rewound first" : textOf(message);
  return { isOver: status !== "pending" && status !== "running", isDone: status === "success", error: why };
}

/** Cancels the queued runs first, or the next of them would start. @param {Watch} watch */
export async function cancel(watch) {
  for (const run of await activeRuns(watch.thread)) await request(under(watch, `runs/${run}/cancel`), {});
  watch.refresh();
}

/** A checkpoint's values, whole and in the form that an edit takes. @type {(watch: Watch, at: string) => Promise<Fields>} */
export async function editableValues(watch, at) {
  return fieldsOf(
    fieldsOf(await request(under(watch, "state/checkpoint"), { checkpoint: { checkpoint_id: at } })).values,
  );
}

/**
 * `values` are set whatever their channels' reducers, and `input` takes the place of the input that waits. The edges
 * of `asNode` decide what runs next; without one, that stays as it was.
 * @typedef {{name: string, values: [string, unknown][], input: Fields | undefined, asNode: string | undefined}} Fork
 */

/** Starts a branch, and shows it. @type {(watch: Watch, at: string, fork: Fork) => Promise<void>} */
export async function fork(watch, at, { name, values, input, asNode }) {
  const made = await request(under(watch, "state"), {
    values: Object.fromEntries(values.map(([channel, value]) => [channel, { __overwrite__: value }])),
    input,
    as_node: asNode ?? "__copy__",
    checkpoint_id: at,
    bookmark: name,
  });
  // A nested graph goes on as a new one.
  showLatest(watch.thread, textOf(fieldsOf(fieldsOf(made).checkpoint).checkpoint_ns) ?? "");
  watch.refresh();
}

/** @type {(watch: Watch, at: string, name: string, replaces: string | undefined) => Promise<unknown>} */
export const nameCheckpoint = (watch, at, name, replaces) =>
  request(under(watch, "bookmarks"), { name, checkpoint_id: at, replaces }).finally(() => watch.refresh());

/**
 * What a rewind would do. Without `at`, it goes to the newest checkpoint.
 * @type {(thread: string, at: string | undefined) => Promise<Rewound>}
 */
export const previewRewind = async (thread, at) =>
  /** @type {Rewound} */ (await request(under({ thread }, "rewind"), { checkpoint_id: at, dry_run: true }));

/** What it takes to undo the last rewind that this tab made in a thread. @param {Watch} watch */
export const lastRewind = ({ thread, past }) =>
  draft(/** @type {{saved: string, changes: number} | null} */ (null), "rewind", thread, past);

/**
 * @param {Watch} watch
 * @param {string} at
 * @param {string[]} force The conflicts to overwrite.
 */
export async function rewind(watch, at, force) {
  const done = /** @type {Rewound} */ (await request(under(watch, "rewind"), { checkpoint_id: at, force }));
  lastRewind(watch).set(done.saved ? { saved: done.saved, changes: done.changes.length } : null);
  // A nested graph goes on as a new one, so the one on show belongs to the old branch.
  showLatest(watch.thread, "");
  watch.refresh();
  return done;
}

/** The JSON schema of each channel that a graph takes as input. @type {(graph: string) => Promise<Fields>} */
export async function inputsOf(graph) {
  const [assistant] = listOf(await request("assistants/search", { graph_id: graph, limit: 1 }));
  const schemas = await request(`assistants/${fieldsOf(assistant).assistant_id}/schemas`);
  return fieldsOf(fieldsOf(fieldsOf(schemas).input_schema).properties);
}
