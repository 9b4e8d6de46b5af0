import { startThread } from "../data/actions.js";
import { app } from "../data/app.js";
import { openDialog } from "../ui/dialog.js";
import { h, region } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { attempt, button, empty } from "../ui/parts.js";

/** The graphs that a thread can be started with. */
export const startable = () => app.info?.graphs ?? [];

export function openNewThread() {
  if (startable().length === 0) return;
  const choice = h(
    "select",
    { autofocus: true },
    startable().map((graph) => h("option", { value: graph }, graph)),
  );
  openDialog("New thread", [h("label", "field", "Graph", choice)], {
    label: "Start",
    run: () => startThread(choice.value),
  });
}

/** What is shown while no thread is open. @returns {View} */
export function welcome() {
  const [element, errors] = [h("div", "welcome"), h("div")];
  const draw = region(element);
  const start = (/** @type {string} */ graph) =>
    button([icon("plus"), graph], () => attempt(errors, () => startThread(graph)));
  const content = () =>
    empty(
      "Choose a thread",
      h("p", {}, startable().length ? "Or start one with a graph:" : "This database is open read-only."),
      h("div", "buttons", startable().map(start)),
      errors,
      h("p", {}, "Press ", h("kbd", {}, "?"), " for the keyboard shortcuts."),
    );
  return { element, update: () => draw([app.info], content) };
}
