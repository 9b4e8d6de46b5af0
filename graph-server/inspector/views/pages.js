import { redraw } from "../data/app.js";
import { listOf } from "../data/json.js";
import { query } from "../data/query.js";
import { h } from "../ui/dom.js";
import { number } from "../ui/format.js";
import { button } from "../ui/parts.js";

/** As many items as a state has of each list. */
const PAGE = 100;

/** Turns the pages of a list channel, of which the page holds only one. It starts at the last. */
export class Pages {
  /** @type {number | undefined} */
  #start;
  #ask = query("items");

  /** @param {string} thread */
  constructor(thread) {
    this.thread = thread;
  }

  /**
   * @param {Snapshot} snapshot
   * @param {Channel} channel
   */
  read(snapshot, channel) {
    const last = { start: channel.start, items: listOf(channel.value) };
    const start = this.#start;
    const isLast = start === undefined || start >= channel.start;
    const params = { thread: this.thread, at: snapshot.checkpoint.id, channel: channel.name, start };
    const page = (isLast ? undefined : this.#ask(params).value) ?? last;
    return { ...page, total: last.start + last.items.length, isLast: page === last };
  }

  /**
   * @param {{start: number, total: number}} page
   * @param {string} noun
   */
  bar({ start, total }, noun) {
    if (total <= PAGE) return undefined;
    /** @type {(label: string, to: number | undefined, disabled: boolean) => HTMLElement} */
    const turn = (label, to, disabled) => {
      const onclick = () => {
        this.#start = to;
        redraw();
      };
      return Object.assign(button(label, onclick, "quiet"), { disabled });
    };
    const [isFirst, isLast] = [start === 0, start + PAGE >= total];
    return h(
      "div",
      "pager pages",
      turn("First", 0, isFirst),
      turn("Earlier", Math.max(0, start - PAGE), isFirst),
      h("span", {}, `${noun} ${number(start + 1)}–${number(Math.min(total, start + PAGE))} of ${number(total)}`),
      turn("Later", start + 2 * PAGE >= total ? undefined : start + PAGE, isLast),
      turn("Last", undefined, isLast),
    );
  }
}
