import { isObject, listOf } from "../data/json.js";
import { channelOf, TODOS } from "../data/messages.js";
import { h, region } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { fold } from "../ui/parts.js";

/** @typedef {import("../data/watch.js").Watch} Watch */

/** @type {(watch: Watch, element: HTMLElement, content: (items: Fields[], count: HTMLElement) => import("../ui/dom.js").Child) => View} */
function planView(watch, element, content) {
  const draw = region(element);
  function update() {
    const channel = channelOf(watch.state().value, TODOS);
    const items = listOf(channel?.value).filter(isObject);
    const done = items.filter(({ status }) => status === "completed").length;
    element.hidden = items.length === 0;
    draw([channel], () => content(items, h("span", "count", `${done} of ${items.length}`)));
  }
  return { element, update };
}

/** @param {Fields[]} items */
const list = (items) =>
  h(
    "ul",
    "todo-list",
    items.map(({ content, status }) =>
      h(
        "li",
        { "data-status": `${status}` },
        h("span", { class: "mark", role: "img", "aria-label": `${status}`.replace("_", " ") }, icon("check")),
        `${content}`,
      ),
    ),
  );

/** The agent's plan at the step on show. @type {(watch: Watch) => View} */
export const todos = (watch) =>
  planView(watch, h("section", "todos"), (items, count) => [h("h2", "section-title", "Todos", count), list(items)]);

/** The same as one line that unfolds, for a window with no room at the side. @type {(watch: Watch) => View} */
export function foldedTodos(watch) {
  let isOpen = false;
  const onToggle = (/** @type {boolean} */ isNowOpen) => {
    isOpen = isNowOpen;
  };
  return planView(watch, h("section", "folded-todos"), (items, count) => {
    const current = items.find(({ status }) => status === "in_progress")?.content ?? "";
    const summary = [h("strong", {}, "Todos"), count, h("span", "hint", `${current}`)];
    return fold("", summary, () => list(items), { isOpen, onToggle });
  });
}
