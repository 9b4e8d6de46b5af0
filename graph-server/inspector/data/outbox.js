// Messages on their way to a thread. They wait here and not in the server's queue, which would start them whatever
// became of the run ahead, and so drop its question or bury its failure. One that steers goes at once.

import { activeRuns, runState, runWithKey, startRun, steer } from "./actions.js";
import { redraw } from "./app.js";
import { draft } from "./drafts.js";
import { isBusy, isLost, isPassing, newKey, pause, read, reasonOf } from "./http.js";

/**
 * `seen` is the standing that its sender saw. A letter that `steers` is for the run that is going on.
 * Once it has a `stage`, the server may have it, so it cannot be taken back. `key` lets it be posted again, and
 * `earlier` is how many runs the thread had then.
 * @typedef {{text: string, input: Fields, graph: string, seen: string, steers: boolean, key: string,
 *   stage?: "posted" | "accepted", earlier?: number, isHeld?: boolean}} Letter
 */

const [POLL_MS, RETRY_MS] = [400, 1500];

/** @type {Partial<Record<Status, string>>} */
const ENDINGS = {
  paused: "the run paused",
  waiting: "the run stopped to wait",
  failed: "the run failed",
  cancelled: "the run was cancelled",
  abandoned: "the run was broken off",
};

/** Where a thread stands. @type {(thread: {record?: ThreadRecord | undefined, newest: string | null}) => string} */
export const standing = ({ record, newest }) => JSON.stringify([record?.status, record?.runs, newest]);

/** @type {Map<string, Outbox>} */
const outboxes = new Map();

/** A thread's outbox, which goes on working while another thread is on show. @param {string} thread */
export function outboxOf(thread) {
  const outbox = outboxes.get(thread) ?? new Outbox(thread);
  outboxes.set(thread, outbox);
  return outbox;
}

class Outbox {
  /** @type {Letter[]} */
  letters = [];
  /** The texts that were not sent, until the message box takes them back. @type {string[]} */
  #returned;
  #why = "the page was reloaded";
  #saved;
  #isSending = false;

  /** @param {string} thread */
  constructor(thread) {
    this.thread = thread;
    this.#saved = draft(/** @type {(string | Letter)[]} */ ([]), "outbox", thread);
    const saved = this.#saved.get();
    this.#returned = saved.filter((item) => typeof item === "string");
    this.letters = saved.filter((item) => typeof item !== "string");
    this.#deliver();
  }

  /** @param {Omit<Letter, "key">} letter */
  send(letter) {
    this.letters.push({ ...letter, key: newKey() });
    this.#save();
    this.#deliver();
  }

  async #deliver() {
    if (this.#isSending) return;
    this.#isSending = true;
    for (let next = this.letters[0]; next; next = this.letters[0]) {
      try {
        await this.#advance(next);
      } catch (error) {
        // A letter that may have arrived must not go back to the message box, from where it would be sent again.
        if (isLost(error) || (next.stage && isPassing(error))) {
          await pause(RETRY_MS);
          continue;
        }
        delete next.stage;
        if (this.letters.includes(next)) this.recall(reasonOf(error));
      }
    }
    this.#isSending = false;
  }

  /** Gives up the letters that have not left yet. @param {string} why */
  recall(why = "") {
    this.#returned.push(...this.letters.filter(({ stage }) => !stage).map(({ text }) => text));
    this.letters = this.letters.filter(({ stage }) => stage);
    this.#why = why;
    this.#save();
  }

  /** Puts texts that the server has given back in line for the message box. @param {string[]} texts */
  giveBack(texts) {
    this.#returned.push(...texts);
    this.#why = "";
    this.#save();
  }

  takeReturned() {
    const texts = this.#returned.splice(0);
    if (texts.length) this.#save();
    return { texts, why: this.#why };
  }

  #save() {
    // After a reload, a letter that has left is followed up, and any other returns to the message box.
    this.#saved.set([...this.#returned, ...this.letters.map((letter) => (letter.stage ? letter : letter.text))]);
    redraw();
  }

  /** Delivers the letter, or else waits a little. It throws why the letter must not go. @param {Letter} letter */
  async #advance(letter) {
    const { thread } = this;
    const isInDoubt = Boolean(letter.stage);
    /** Only a refusal of its first post shows that the server does not have it. @type {<T>(post: () => Promise<T>) => Promise<T>} */
    const posting = (post) => {
      letter.stage = "posted";
      this.#save();
      return post().catch((error) => {
        if (!isInDoubt && !isLost(error) && !isBusy(error)) delete letter.stage;
        throw error;
      });
    };
    if (letter.steers) {
      await posting(() => steer(thread, letter.input, letter.key));
      return this.#finish();
    }
    let run = isInDoubt ? await runWithKey(thread, letter.key) : undefined;
    if (!run) {
      // The runs are read first, so that none of them can end unnoticed after the record was read.
      const isQueued = (await activeRuns(thread)).length > 0;
      const now = await read("thread", { thread });
      const ending = standing(now) !== letter.seen && ENDINGS[now.record.status];
      const mustWait = isQueued || now.record.status === "running";
      // The run in its way may be its own, from a post that arrived late.
      if ((mustWait || ending) && isInDoubt && (await runWithKey(thread, letter.key))) return;
      if (mustWait || !this.letters.includes(letter)) return this.#hold(letter);
      if (ending) throw new Error(ending);
      Object.assign(letter, { isHeld: false, earlier: now.record.runs });
      run = await posting(() => startRun(thread, letter.graph, { input: letter.input }, letter.key)).catch((error) => {
        if (!isBusy(error)) throw error;
        return undefined;
      });
      if (!run) return pause(POLL_MS);
    }
    letter.stage = "accepted";
    this.#save();
    await this.#awaitStart(run, letter.earlier ?? 0);
    this.#finish();
  }

  /** @param {Letter} letter */
  #hold(letter) {
    letter.isHeld = true;
    delete letter.stage;
    this.#save();
    return pause(POLL_MS);
  }

  #finish() {
    this.letters.shift();
    this.#save();
  }

  /**
   * A run's input is saved when it starts, so one that ends in the server's queue has lost it.
   * @param {string} run
   * @param {number} earlier How many runs the thread had before.
   */
  async #awaitStart(run, earlier) {
    const { thread } = this;
    for (;;) {
      const { isOver, isDone, error } = await runState(thread, run);
      if (isDone || (await read("thread", { thread })).record.runs > earlier) return;
      if (isOver) throw new Error(error ?? ENDINGS.cancelled);
      await pause(POLL_MS);
    }
  }
}
