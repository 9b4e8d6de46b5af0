// What the page can do to a thread, all through LangGraph's protocol.

import { refreshList } from "./app.js";
import { request } from "./http.js";
import { isObject, listOf } from "./json.js";
import { go, place } from "./route.js";

/** @typedef {import("./watch.js").Watch} Watch */

/** @type {(watch: Watch, rest: string) => string} */
const under = (watch, rest) => `threads/${encodeURIComponent(watch.thread)}/${rest}`;

/** @type {(value: unknown) => Fields} */
const fieldsOf = (value) => (isObject(value) ? value : {});

/** @param {string} graph */
export async function startThread(graph) {
  const thread = fieldsOf(await request("threads", { metadata: { graph_id: graph } }));
  go(place(`${thread.thread_id}`));
  refreshList();
}

/**
 * Starts a run with `input` or a `command`. With neither, the thread carries on.
 * @param {Watch} watch
 * @param {Fields} body
 */
export async function run(watch, body) {
  await request(under(watch, "runs"), { assistant_id: watch.served, ...body });
  watch.refresh();
}

/** Cancels the queued runs first, or the next of them would start. @param {Watch} watch */
export async function cancel(watch) {
  for (const status of ["pending", "running"]) {
    for (const { run_id } of listOf(await request(under(watch, `runs?status=${status}&limit=100`))).map(fieldsOf)) {
      await request(under(watch, `runs/${run_id}/cancel`), {});
    }
  }
  watch.refresh();
}

/** A checkpoint's values, whole and in the form that an edit takes. @type {(watch: Watch, at: string) => Promise<Fields>} */
export async function editableValues(watch, at) {
  return fieldsOf(
    fieldsOf(await request(under(watch, "state/checkpoint"), { checkpoint: { checkpoint_id: at } })).values,
  );
}

/**
 * Starts a branch on which these channels have these values, whatever their reducers.
 * @param {Watch} watch
 * @param {string} at
 * @param {[string, unknown][]} edits
 * @param {string | undefined} asNode The node whose edges decide what runs next; without one, that stays as it was.
 */
export async function fork(watch, at, edits, asNode) {
  const values = Object.fromEntries(edits.map(([channel, value]) => [channel, { __overwrite__: value }]));

  await request(under(watch, "state"), { values, as_node: asNode ?? "__copy__", checkpoint_id: at });
  go({ at: "", from: "" });
  watch.refresh();
}

/** The JSON schema of each channel that a graph takes as input. @type {(graph: string) => Promise<Fields>} */
export async function inputsOf(graph) {
  const [assistant] = listOf(await request("assistants/search", { graph_id: graph, limit: 1 }));
  const schemas = await request(`assistants/${fieldsOf(assistant).assistant_id}/schemas`);
  return fieldsOf(fieldsOf(fieldsOf(schemas).input_schema).properties);
}
