// Sends a message, or JSON input to a graph that has no messages.

import { inputsOf, run } from "../data/actions.js";
import { redraw } from "../data/app.js";
import { isObject } from "../data/json.js";
import { MESSAGES } from "../data/messages.js";
import { h } from "../ui/dom.js";
import { icon } from "../ui/icons.js";
import { attempt, button, jsonIn } from "../ui/parts.js";

/** What has been typed and not sent, by thread. @type {Map<string, string>} */
const unsent = new Map();

/** @type {(watch: import("../data/watch.js").Watch) => View} */
export function composer(watch) {
  /** The graph's input channels, as the server lists them. @type {string[] | undefined} */
  let inputs;
  let [hasAsked, wantsJson] = [false, false];
  const errors = h("div");
  /** @type {HTMLTextAreaElement} */
  const field = h(
    "textarea",
    { rows: 1, oninput: () => unsent.set(watch.thread, field.value) },
    unsent.get(watch.thread),
  );
  const switchMode = () => {
    wantsJson = !wantsJson;
    field.focus();
    redraw();
  };
  const mode = Object.assign(button("JSON", switchMode, "quiet"), { title: "Send any input, as JSON" });
  const submit = h(
    "button",
    { type: "button", class: "button primary square", "aria-label": "Send", onclick: send },
    icon("up"),
  );
  const element = h("div", {}, errors, h("div", "composer", field, mode, submit));

  /** An empty thread has no outline yet, so there the channel is known by its usual name. */
  const channel = () =>
    watch.newest
      ? watch.outline()?.channels.find(({ kind, input }) => kind === MESSAGES && input)?.name
      : inputs?.find((name) => name === "messages");

  function send() {
    const [text, name] = [field.value, wantsJson ? undefined : channel()];
    if (!text.trim()) return;
    attempt(errors, async () => {
      const input = name ? { [name]: [{ role: "user", content: text }] } : jsonIn(field);
      if (!isObject(input)) throw new Error("Input is a JSON object, with a value for each channel to write.");
      await run(watch, { input });
      if (field.value === text) field.value = "";
      unsent.set(watch.thread, field.value);
    });
  }

  field.addEventListener("keydown", (event) => {
    const isText = channel() && !wantsJson;
    if (event.key !== "Enter" || event.isComposing || event.shiftKey || !(isText || event.ctrlKey || event.metaKey))
      return;
    event.preventDefault();
    send();
  });

  function update() {
    if (watch.served && !hasAsked) {
      hasAsked = true;
      inputsOf(watch.served)
        .then(Object.keys, () => [])
        .then((names) => {
          inputs = names;
          redraw();
        });
    }
    if (!inputs || (watch.newest && !watch.outline())) element.hidden = true;
    const isJson = wantsJson || !channel();
    const isFirstShow = !element.hidden && !field.ariaLabel;
    if (element.hidden) return;
    Object.assign(mode, { hidden: !channel(), ariaPressed: `${wantsJson}` });
    field.classList.toggle("code", isJson);
    field.ariaLabel = isJson ? "The input" : "Message";
    const example = `{${inputs
      ?.slice(0, 4)
      .map((name) => `${JSON.stringify(name)}: …`)
      .join(", ")}}`;
    const status = watch.record?.status;
    const effect = status === "running" ? " to run next" : status === "paused" ? " instead" : "";
    field.placeholder = isJson ? `${example}  Ctrl+Enter sends` : `Send a message${effect}`;
    if (isFirstShow && !watch.newest) field.focus();
  }
  return { element, update };
}
