// What has been typed and decided for a thread's questions.

import { draft } from "./drafts.js";

/**
 * One call's part of an answer: the kind of decision that is open or made, and the text typed for each kind.
 * @typedef {{kind?: string, isMade?: boolean, isJson?: boolean, texts: Record<string, string>}} Part
 * @typedef {{id: string, node: string, parts: Part[], isSent?: boolean}} Sheet
 */

/** It has the content too, so that nothing is carried over to a question that has changed. @param {Question} asked */
export const keyOf = ({ id, question, schema }) => JSON.stringify([id, question, schema]);

export class Answers {
  #saved;

  /** @param {string} thread */
  constructor(thread) {
    this.#saved = draft(/** @type {Record<string, Sheet>} */ ({}), "answers", thread);
    this.sheets = this.#saved.get();
  }

  /**
   * @param {Question} question
   * @param {number} length How many parts it has.
   * @returns {Sheet}
   */
  sheet(question, length) {
    const { id, node } = question;
    return this.sheets[keyOf(question)] ?? { id, node, parts: Array.from({ length }, () => ({ texts: {} })) };
  }

  /**
   * The last answer that was sent is kept too, since the run may yet refuse it or ask again.
   * @param {string} key
   * @param {Sheet} sheet
   * @param {boolean} isSent
   */
  save(key, sheet, isSent = false) {
    this.#change((sheets) => {
      for (const [other, old] of Object.entries(sheets)) if (isSent && old.isSent) delete sheets[other];
      sheets[key] = Object.assign(sheet, { isSent });
    });
  }

  /**
   * Notes that no answer to these questions has reached the thread, so that its text is not lost with them.
   * @param {Question[]} pending
   */
  markUnsent(pending) {
    for (const key of pending.map(keyOf)) {
      const sheet = this.sheets[key];
      if (sheet?.isSent) this.save(key, sheet);
    }
  }

  /** @param {string} key */
  discard(key) {
    this.#change((sheets) => delete sheets[key]);
  }

  /** @param {(sheets: Record<string, Sheet>) => unknown} change */
  #change(change) {
    // It is read again, as an answer can be accepted after its view has made way for another.
    this.sheets = this.#saved.get();
    change(this.sheets);
    this.#saved.set(this.sheets);
  }

  /**
   * The sheets with text that went unused, since their question has gone or changed.
   * @param {string} graph
   * @param {Question[]} pending All the questions of that graph.
   */
  unused(graph, pending) {
    const sheets = Object.entries(this.sheets);
    const keys = sheets.length ? pending.map(keyOf) : [];
    return sheets.filter(
      ([key, { id, node, parts, isSent }]) =>
        !keys.includes(key) &&
        (!graph || id.startsWith(`${graph}/`)) &&
        (!isSent || pending.some((question) => question.changed && question.node === node)) &&
        parts.some(({ texts }) => Object.values(texts).some(Boolean)),
    );
  }
}
