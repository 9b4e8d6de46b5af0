// The replies that are being written. Each keeps its elements as it grows.

import { redraw } from "../data/app.js";
import { h, keyed } from "../ui/dom.js";
import { growingMarkdown } from "../ui/markdown.js";
import { fold } from "../ui/parts.js";

/** @typedef {import("../data/live.js").Draft} Draft */

/** @returns {{element: HTMLElement, update(drafts: Draft[]): void}} */
export function streamedReplies() {
  const element = h("div", "messages streamed");
  const draw = keyed(element);
  /** @type {WeakMap<Draft, View>} */
  const views = new WeakMap();
  /** @param {Draft[]} drafts */
  function update(drafts) {
    const shown = drafts.map((draft) => {
      const view = views.get(draft) ?? draftView(draft);
      views.set(draft, view);
      view.update();
      return { key: `${draft.number}`, view };
    });
    draw(shown.map(({ key, view }) => [key, () => view.element]));
  }
  return { element, update };
}

/** @type {(draft: Draft) => View} */
function draftView(draft) {
  const [text, thoughts] = [growingMarkdown(), new Text()];
  const reasoning = fold("reasoning", ["Reasoning"], () => h("div", "prose", thoughts), { isOpen: true });
  const element = h(
    "article",
    { class: "message", "data-role": "assistant" },
    h(
      "header",
      {},
      h("span", "role", "assistant"),
      draft.mayLackStart && h("span", "hint", "Its start may be missing until it is finished."),
    ),
  );
  function update() {
    if (draft.reasoning.length > thoughts.length) thoughts.appendData(draft.reasoning.slice(thoughts.length));
    if (draft.reasoning && !reasoning.parentNode) element.firstElementChild?.after(reasoning);
    if (draft.text && !text.element.parentNode) {
      element.append(text.element);
      reasoning.open = false;
    }
    text.show(draft.text, redraw);
  }
  return { element, update };
}
