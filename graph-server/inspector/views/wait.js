// A time or a signal that a task waits for, and a way to send the signal.

import { sendSignal } from "../data/actions.js";
import { draft } from "../data/drafts.js";
import { newKey } from "../data/http.js";
import { nameOf, pathOf } from "../data/ids.js";
import { decisive } from "../ui/decisive.js";
import { h } from "../ui/dom.js";
import { time, visible } from "../ui/format.js";
import { attempt, editor, fold, jsonIn } from "../ui/parts.js";

/** @typedef {import("../data/watch.js").Watch} Watch */

/** @type {(watch: Watch, wait: Wait) => HTMLElement} */
export function waitView(watch, { source = "", node, until_ms, signal, refused }) {
  const title = signal === undefined ? "Sleeping" : ["Waiting for the signal ", h("code", {}, visible(signal))];
  const summary = [h("strong", {}, title), h("span", "hint", [...pathOf(source).map(nameOf), node].join(" › "))];
  const when = until_ms === undefined ? undefined : time(until_ms);
  const content = [
    when && h("p", {}, signal === undefined ? `It wakes on ${when}.` : `It stops waiting on ${when}.`),
    refused && h("p", "changed", `The last signal was set aside: ${visible(refused)}`),
    signal !== undefined && watch.served && signalForm(watch, signal),
  ];
  return fold("question wait", summary, () => content, { isOpen: true });
}

/** The value stays after it is sent, since the task may yet set it aside. @type {(watch: Watch, name: string) => HTMLElement} */
function signalForm(watch, name) {
  const [saved, errors] = [draft("", "signal", watch.thread, name), h("div")];
  const field = editor("The signal's value", saved.get(), saved.set);
  field.placeholder = "Its value, as any JSON (optional)";
  // Until the server has answered, the same value goes with the same key, and so counts once.
  const unanswered = draft({ text: "", key: "" }, "signal key", watch.thread, name);
  const send = () =>
    attempt(errors, async () => {
      const [text, last] = [field.value, unanswered.get()];
      const key = (last.text === text && last.key) || newKey();
      unanswered.set({ text, key });
      await sendSignal(watch, name, text.trim() ? jsonIn(field) : null, key);
      unanswered.set({ text: "", key: "" });
    });
  return h("div", "answer", field, h("div", "buttons", decisive("Send the signal", send, "primary")), errors);
}
