import { app, redraw, refreshList } from "./app.js";
import { branchesOf } from "./branches.js";
import { Calls } from "./calls.js";
import { isLost, read, reasonOf } from "./http.js";
import { numberOf, outerOf } from "./ids.js";
import { Live } from "./live.js";
import { channelOf, STEERING, WORKSPACE } from "./messages.js";
import { query } from "./query.js";
import { route } from "./route.js";
import { Timing } from "./timing.js";
import { Tree } from "./tree.js";
import { isWhatIf } from "./what-if.js";

const [FIRST_PAGE, PAGE] = [100, 2000];
/** More history than this is read only when it is scrolled to. */
const READ_AHEAD = 20_000;
const [POLL_MS, RUNNING_POLL_MS, LEAST_GAP_MS] = [1500, 500, 80];

/** Keeps up with one graph of one thread. While nothing happens, that costs one small request at each poll. */
export class Watch {
  /** @type {ThreadRecord | undefined} */
  record;
  /** The name under which the server runs this thread's graph, if it does. @type {string | null} */
  served = null;
  /** The assistant of its next run, if the server runs it. @type {string | null} */
  assistant = null;
  /** Whether the server can read snapshots of files on disk. */
  hasWorkspace = false;
  /** @type {string | null} */
  title = null;
  /** @type {string | null} */
  newest = null;
  /** The thread's nested graphs, at all depths. @type {string[]} */
  nested = [];
  /** The messages that wait in its inbox for the agent to read them. @type {string[]} */
  unread = [];
  tree = new Tree();
  timing = new Timing();
  calls = new Calls();
  error = "";
  /** Changes whenever the thread has. */
  version = "";
  /** Changes when the thread's past has: by a prune, a rollback, or a new thread of the same id. */
  past = "";

  #state = query("state");
  #runs = query("runs");
  #outline = query("outline");
  /** @type {{tree: Tree, bookmarks: unknown, branches: ReturnType<typeof branchesOf>} | undefined} */
  #named;
  /** @type {Map<string, {ask: ReturnType<typeof query<"nested">>, isOver: boolean, version: unknown}>} */
  #summaries = new Map();
  #timer = 0;
  #isBusy = false;
  #isWanted = false;
  #isReadingOlder = false;
  #isClosed = false;

  /**
   * @param {string} thread
   * @param {string} graph
   */
  constructor(thread, graph) {
    this.thread = thread;
    this.graph = graph;
    this.live = new Live(thread, () => this.refresh());
    this.refresh();
  }

  close() {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    this.live.close();
  }

  /** The checkpoint on show. */
  get selected() {
    return route.at || this.newest || "";
  }

  get canFork() {
    return Boolean(this.served && this.newest);
  }

  /** Whether the checkpoint on show names a snapshot of files that the server may have. */
  get hasSnapshot() {
    return this.hasWorkspace && Boolean(channelOf(this.state().value, WORKSPACE)?.value);
  }

  get canRewind() {
    return Boolean(this.served) && this.hasSnapshot;
  }

  /** Whether a message can go to the run that is going on. */
  get canSteer() {
    return this.record?.status === "running" && Boolean(this.outline()?.channels.some(({ kind }) => kind === STEERING));
  }

  get hasOlder() {
    return Boolean(this.tree.checkpoints.at(-1)?.parent);
  }

  state() {
    const { thread, graph } = this;
    if (!this.newest) return {};
    return this.#state({ thread, graph, at: route.at }, route.at ? this.past : this.version);
  }

  runs() {
    return this.record ? this.#runs({ thread: this.thread }, this.version).value : undefined;
  }

  outline() {
    const { thread, graph } = this;
    return this.newest ? this.#outline({ thread, graph }, this.record?.runs).value : undefined;
  }

  /** Whether a channel is neither input nor output, and so of less interest. @param {string} name */
  isPrivate(name) {
    const channel = this.outline()?.channels.find((declared) => declared.name === name);
    return Boolean(channel && !channel.input && !channel.output && !channel.kind);
  }

  /** A nested graph has none, since a fork in it goes on as a new graph. */
  branches() {
    const [{ tree }, bookmarks] = [this, this.record?.bookmarks];
    if (this.#named?.tree !== tree || this.#named.bookmarks !== bookmarks) {
      this.#named = { tree, bookmarks, branches: branchesOf(this.graph ? [] : tree.checkpoints, bookmarks ?? {}) };
    }
    return this.#named.branches;
  }

  /** The graphs that this one ran, oldest first. */
  children() {
    return this.nested.filter((graph) => outerOf(graph) === this.graph);
  }

  /** A nested graph's task and progress. @param {string} graph */
  summary(graph) {
    const known = this.#summaries.get(graph) ?? { ask: query("nested"), isOver: false, version: 0 };
    this.#summaries.set(graph, known);
    // Its steps do not show in this graph's version, so while the thread runs it is read again every second.
    const tick = this.record?.status === "running" ? Math.floor(Date.now() / 1000) : 0;
    if (!known.isOver) known.version = [this.version, tick];
    const { value } = known.ask({ thread: this.thread, graph }, known.version);
    known.isOver = value?.newest.next.length === 0;
    return value;
  }

  async refresh() {
    if (this.#isClosed) return;
    this.#isWanted = this.#isBusy;
    if (this.#isBusy) return;
    this.#isBusy = true;
    clearTimeout(this.#timer);
    try {
      if (!this.record || !(document.hidden || app.needsKey)) await this.#read();
      this.error = "";
    } catch (error) {
      if (!isLost(error) && !app.needsKey) this.error = reasonOf(error);
    }
    redraw();
    await new Promise((resolve) => setTimeout(resolve, LEAST_GAP_MS));
    this.#isBusy = false;
    const pause = this.record?.status === "running" ? RUNNING_POLL_MS : POLL_MS;
    this.#timer = window.setTimeout(() => this.refresh(), this.#isWanted ? 0 : pause);
  }

  async #read() {
    const { thread, graph } = this;
    // A task that ends before the others of its step changes the state, and no record.
    const ended = this.live.endedTasks;
    const { record, served, assistant, has_workspace, title, newest, nested, unread } = await read("thread", {
      thread,
      graph,
      known: this.nested.length,
    });
    const past = `${record.created_ms} ${record.revision}`;
    if (this.past && past !== this.past) {
      Object.assign(this, { past, nested: [], tree: new Tree(), version: "" });
      this.#summaries.clear();
      this.#isWanted = true;
      return;
    }
    this.served = isWhatIf(record) ? null : served;
    this.assistant = this.served && (assistant ?? served);
    this.hasWorkspace = has_workspace;
    this.unread = unread;
    if (this.served) this.live.open();
    if (nested.length) this.nested = this.nested.concat(nested);
    const version = JSON.stringify([record, newest, this.nested.length, ended]);
    if (version === this.version) return;
    if (this.record && this.record.status !== record.status) refreshList();
    Object.assign(this, { record, title, newest, past });
    if (newest && newest !== this.tree.checkpoints[0]?.id) await this.#readNewer(newest);
    this.version = version;
  }

  /** Reads down to what is known. If that is far, it starts over from the top. @param {string} newest */
  async #readNewer(newest) {
    const { thread, graph } = this;
    const top = this.tree.checkpoints[0];
    const gap = top ? numberOf(newest) - numberOf(top.id) : Number.POSITIVE_INFINITY;
    const joins = gap > 0 && gap <= PAGE;
    const before = `${graph && `${graph}/`}${numberOf(newest) + 1}`;
    const page = await read("history", { thread, graph, before, limit: joins ? gap : FIRST_PAGE });
    const fresh = top && joins ? page.filter(({ id }) => numberOf(id) > numberOf(top.id)) : page;
    this.tree = new Tree(joins ? fresh.concat(this.tree.checkpoints) : fresh);
    if (this.tree.checkpoints.length < READ_AHEAD) this.readOlder();
  }

  async readOlder() {
    if (this.#isReadingOlder || this.#isClosed || !this.hasOlder) return;
    const { thread, graph } = this;
    const oldest = () => this.tree.checkpoints.at(-1)?.id;
    const before = oldest();
    this.#isReadingOlder = true;
    const page = await read("history", { thread, graph, before, limit: PAGE }).catch(() => []);
    if (page.length === 0) await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    this.#isReadingOlder = false;
    if (before === oldest()) this.tree = new Tree(this.tree.checkpoints.concat(page));
    redraw();
    if (this.tree.checkpoints.length < READ_AHEAD) this.readOlder();
  }
}
