import { app, redraw } from "./app.js";
import { apiKey, ROOT } from "./http.js";
import { Work } from "./work.js";

/**
 * @typedef {{type: string, source?: string, task?: string, item?: string, text?: string, status?: string,
 *   code?: string, run_id?: string, runs?: {run_id: string, status: string}[]}} Progress
 * @typedef {{number: number, source: string, item: string | undefined, text: string, reasoning: string,
 *   mayLackStart: boolean, endedAt?: number}} Draft
 */

/** A finished reply is shown for at most this long while its checkpoint is read. */
const LINGER_MS = 1500;
/** The code of a run that is refused because the files on disk are not its checkpoint's. */
export const FILES_DIFFER = "FILES_DIFFER";
const CHANGES = ["thread", "run", "checkpoint", "task_ended", "missed", "result", "error"];

/** Follows a thread over the server's WebSocket: it collects streamed text, and says when to read the thread again. */
export class Live {
  /** @type {WebSocket | undefined} */
  #socket;
  /** What each task is writing. @type {Map<string | undefined, Draft>} */
  #drafts = new Map();
  #isClosed = false;
  #draftCount = 0;
  /** The `app.epoch` in which the socket was opened. */
  #epoch = 0;
  /** Once events were missed: the tasks whose start has been seen since. @type {Set<string | undefined> | undefined} */
  #seenFromStart;
  work = new Work();
  endedTasks = 0;
  /** The runs that wait for their turn. @type {Set<string | undefined>} */
  queued = new Set();
  /**
   * The last run, if it was refused for its files. The thread has no record of such a run.
   * @type {string | undefined}
   */
  refusedRun;

  /**
   * @param {string} thread
   * @param {() => void} onChange
   */
  constructor(thread, onChange) {
    this.thread = thread;
    this.onChange = onChange;
  }

  /** Connects, unless it is connected. Each poll calls this, which makes for a retry. */
  open() {
    if (this.#isClosed || (this.#socket && this.#epoch === app.epoch)) return;
    // A socket that was open during an outage may be dead without knowing it.
    this.#drop();
    this.#epoch = app.epoch;
    const url = new URL(`threads/${encodeURIComponent(this.thread)}/ws?values=false`, ROOT);
    url.protocol = url.protocol.replace("http", "ws");
    // A subprotocol may not have brackets either.
    const key = encodeURIComponent(apiKey() ?? "")
      .replaceAll("(", "%28")
      .replaceAll(")", "%29");
    this.#socket = new WebSocket(url, key ? ["deepgraph", `key.${key}`] : ["deepgraph"]);
    this.#socket.onmessage = ({ data }) => this.#take(JSON.parse(data));
    this.#socket.onclose = () => this.#drop();
  }

  close() {
    this.#isClosed = true;
    this.#drop();
  }

  /** The text stays for a moment, by when the next socket should have brought it again. */
  #drop() {
    const socket = this.#socket;
    if (!socket) return;
    this.#socket = undefined;
    Object.assign(socket, { onmessage: null, onclose: null });
    this.queued.clear();
    this.work.calls.clear();
    for (const draft of this.#drafts.values()) draft.endedAt ??= Date.now();
    // A browser reports an error for one that is closed while it connects.
    if (socket.readyState === WebSocket.CONNECTING) socket.onopen = () => socket.close();
    else socket.close();
  }

  /**
   * The replies that are being written in a graph, and are not among its saved messages yet.
   * @param {string} graph
   * @param {Message[]} saved
   */
  drafts(graph, saved) {
    this.#dropFinished(saved);
    return [...this.#drafts.values()].filter(({ source }) => source === graph);
  }

  /** @param {Message[]} saved */
  #dropFinished(saved) {
    for (const [task, { item, endedAt }] of this.#drafts) {
      const isSaved = item && saved.some(({ id }) => id === item);
      if (isSaved || (endedAt && !app.isOffline && Date.now() - endedAt > LINGER_MS)) this.#drafts.delete(task);
    }
  }

  /** @param {Progress} event */
  #take(event) {
    const { type, source = "", task, item, text = "", status, code, run_id, runs = [] } = event;
    this.work.take(event);
    if (["thread", "missed", "result", "error"].includes(type)) {
      this.#seenFromStart = type === "missed" ? new Set() : undefined;
    } else if (type === "task_started" || type === "model_started") this.#seenFromStart?.add(task);
    if (["run", "result", "error"].includes(type)) this.refusedRun = code === FILES_DIFFER ? run_id : undefined;
    if (type === "run" && status === "pending") this.queued.add(run_id);
    else this.queued.delete(run_id);
    for (const run of type === "thread" ? runs : []) if (run.status === "pending") this.queued.add(run.run_id);
    let draft = this.#drafts.get(task);
    if (type === "text" || type === "reasoning") {
      if (!draft || draft.item !== item) {
        const mayLackStart = this.#seenFromStart?.has(task) === false;
        draft = { number: this.#draftCount++, source, item, text: "", reasoning: "", mayLackStart };
      }
      draft[type] += text.replaceAll("\r", "");
      this.#drafts.set(task, draft);
    } else if (type === "task_ended" && status === "finished") {
      if (draft) draft.endedAt = Date.now();
      this.endedTasks++;
      this.#dropFinished([]);
    } else if (type === "task_ended" || type === "model_failed") {
      this.#drafts.delete(task);
    } else if (type === "error" || type === "missed" || type === "thread") {
      this.#drafts.clear();
    }
    if (CHANGES.includes(type)) this.onChange();
    else redraw();
  }
}
