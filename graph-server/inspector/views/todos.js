import { isObject, listOf } from "../data/json.js";
import { channelOf, TODOS } from "../data/messages.js";
import { h, region } from "../ui/dom.js";
import { icon } from "../ui/icons.js";

/** The agent's plan at the step on show. @type {(watch: import("../data/watch.js").Watch) => View} */
export function todos(watch) {
  const element = h("section", "todos");
  const draw = region(element);

  function update() {
    const channel = channelOf(watch.state().value, TODOS);
    const items = listOf(channel?.value).filter(isObject);
    const done = items.filter(({ status }) => status === "completed").length;
    element.hidden = items.length === 0;
    draw([channel], () => [
      h("h2", "section-title", "Todos", h("span", "count", `${done} of ${items.length}`)),
      h(
        "ul",
        {},
        items.map(({ content, status }) =>
          h(
            "li",
            { "data-status": `${status}` },
            h("span", { class: "mark", role: "img", "aria-label": `${status}`.replace("_", " ") }, icon("check")),
            `${content}`,
          ),
        ),
      ),
    ]);
  }
  return { element, update };
}
