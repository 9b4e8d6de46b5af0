// Sends a message, or JSON input to a graph that has no messages.

import { inputsOf, withdraw } from "../data/actions.js";
import { app, redraw } from "../data/app.js";
import { draft } from "../data/drafts.js";
import { isPassing, pause } from "../data/http.js";
import { isObject } from "../data/json.js";
import { MESSAGES } from "../data/messages.js";
import { outboxOf, standing } from "../data/outbox.js";
import { decisive } from "../ui/decisive.js";
import { fill, h, region } from "../ui/dom.js";
import { brief } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { attempt, button, jsonIn, problem } from "../ui/parts.js";

/** @type {(watch: import("../data/watch.js").Watch) => View & {field: HTMLTextAreaElement}} */
export function composer(watch) {
  const [outbox, saved] = [outboxOf(watch.thread), draft({ text: "", wantsJson: false }, "message", watch.thread)];
  /** The graph's input channels, as the server lists them. @type {string[] | undefined} */
  let inputs;
  let [hasAsked, { text: typed, wantsJson }] = [false, saved.get()];
  /** The thread's standing as it was last drawn, and what a message would then put out of sight. */
  let [seen, risk, isWarning] = ["", "", false];
  const [errors, unread, waiting, warning] = [h("div"), h("div"), h("div"), h("div")];
  const [drawUnread, drawWaiting, drawWarning] = [region(unread), region(waiting), region(warning)];
  const save = () => saved.set({ text: field.value, wantsJson });
  /** @type {HTMLTextAreaElement} */
  const field = h("textarea", { rows: 1, oninput: save }, typed);
  const switchMode = () => {
    wantsJson = !wantsJson;
    save();
    field.focus();
    redraw();
  };
  const mode = Object.assign(button("JSON", switchMode, "quiet"), { title: "Send any input, as JSON" });
  const submit = h(
    "button",
    { type: "button", class: "button primary square", "aria-label": "Send", onclick: () => send() },
    icon("up"),
  );
  const element = h("div", {}, unread, waiting, errors, warning, h("div", "composer", field, mode, submit));

  /** Until there is an outline, the channel is known by its usual name. */
  function channel() {
    const declared = watch.outline()?.channels;
    if (!declared) return inputs?.find((name) => name === "messages");
    return declared.find(({ kind, input }) => kind === MESSAGES && input)?.name;
  }

  function send(isConfirmed = false) {
    const [text, name, graph] = [field.value, wantsJson ? undefined : channel(), watch.assistant];
    field.focus();
    if (!text.trim() || !graph) return;
    attempt(errors, () => {
      const input = name ? { [name]: [{ role: "user", content: text }] } : jsonIn(field);
      if (!isObject(input)) throw new Error("Input is a JSON object, with a value for each channel to write.");
      isWarning = Boolean(risk) && !isConfirmed;
      redraw();
      if (isWarning) return;
      outbox.send({ text, input, graph, seen, steers: Boolean(name) && watch.canSteer });
      field.value = "";
      save();
    });
  }

  field.addEventListener("keydown", (event) => {
    const isText = channel() && !wantsJson;
    if (event.key !== "Enter" || event.isComposing || event.shiftKey || !(isText || event.ctrlKey || event.metaKey))
      return;
    event.preventDefault();
    if (!event.repeat) send();
  });

  /** Puts what was not sent before what has been typed since. */
  function takeBack() {
    const { texts, why } = outbox.takeReturned();
    if (texts.length === 0) return false;
    const [back, { selectionStart, selectionEnd }] = [[...texts, ...(field.value ? [""] : [])].join("\n\n"), field];
    field.value = back + field.value;
    field.setSelectionRange(back.length + selectionStart, back.length + selectionEnd);
    save();
    fill(errors, why && problem(h("strong", {}, "Not sent: "), why));
    return true;
  }

  function weighRisk(/** @type {boolean} */ isBack) {
    const status = watch.record?.status;
    if (standing(watch) !== seen || isBack) {
      if (status === "running" && !isBack) fill(errors);
      [seen, isWarning] = [standing(watch), false];
      // Someone who was writing when the run failed may not have looked up.
      risk = status === "failed" && field.value ? "The run has failed, and a message leaves it unfinished." : "";
    }
    if (status === "paused" || (status !== "running" && watch.state().value?.interrupts.length)) {
      risk = "The run is waiting for you. A message drops it, and nothing that it asks for is done.";
    } else if (status === "waiting") {
      risk = "The run is waiting for a time or a signal. A message drops it.";
    }
  }

  function drawNotes() {
    const isRunning = watch.record?.status === "running";
    const takeOut = () =>
      attempt(errors, async () => {
        outbox.giveBack(await withdraw(watch));
        field.focus();
      });
    drawUnread([JSON.stringify(watch.unread), isRunning], () =>
      watch.unread.map((text) =>
        h(
          "div",
          { class: "unsent unread", role: "status" },
          h(
            "span",
            {},
            h("span", "hint", `The agent reads this ${isRunning ? "at its next turn" : "when it goes on"}: `),
            text,
          ),
          !isRunning && button("Take back", takeOut),
        ),
      ),
    );
    // One whose run has started is about to show in the conversation.
    const runs = watch.record?.runs ?? 0;
    const letters = outbox.letters.filter(({ stage, earlier = 0 }) => stage !== "accepted" || runs <= earlier);
    const isHeld = letters.some((letter) => letter.isHeld);
    const recall = () => {
      outbox.recall();
      field.focus();
    };
    /** @param {import("../data/outbox.js").Letter} letter */
    const fate = ({ stage }) => {
      if (stage === "accepted") return "Sent, and waiting for its run to start";
      if (app.isOffline)
        return stage ? "Not confirmed yet; it will not be sent twice" : "Will be sent when the server is back";
      return isHeld && !stage ? "Will be sent when the run is done" : "Sending";
    };
    drawWaiting(
      letters.flatMap((letter) => [letter, letter.stage, fate(letter)]),
      () =>
        letters.map((letter) =>
          h(
            "div",
            { class: `unsent ${isHeld ? "queued" : "sending"}`, role: "status" },
            h("span", {}, h("span", "hint", `${fate(letter)}: `), brief(letter.text, 200)),
            !letter.stage && button("Take back", recall),
          ),
        ),
    );
    const confirm = () => decisive("Send anyway", () => send(true), "danger");
    drawWarning([isWarning && risk], () => isWarning && h("div", { class: "unsent", role: "alert" }, risk, confirm()));
  }

  function update() {
    if (watch.served && !hasAsked) {
      hasAsked = true;
      inputsOf(watch.served)
        .then(Object.keys, async (error) => {
          if (!isPassing(error)) return [];
          await pause(1500);
          hasAsked = false;
          return undefined;
        })
        .then((names) => {
          inputs = names;
          redraw();
        });
    }
    // Once shown it does not hide to wait for an outline, which would take the focus from it.
    const isFirstShow = !field.ariaLabel;
    if (isFirstShow && (!inputs || (watch.newest && !watch.outline()))) element.hidden = true;
    if (element.hidden) return;
    weighRisk(takeBack());
    drawNotes();
    const isJson = wantsJson || !channel();
    Object.assign(mode, { hidden: !channel(), ariaPressed: `${wantsJson}` });
    field.classList.toggle("code", isJson);
    field.ariaLabel = isJson ? "The input" : "Message";
    const example = `{${inputs
      ?.slice(0, 4)
      .map((name) => `${JSON.stringify(name)}: …`)
      .join(", ")}}`;
    const status = watch.record?.status;
    const duringRun = watch.canSteer ? " to the running agent" : " to run next";
    const effect = status === "running" ? duringRun : status === "paused" || status === "waiting" ? " instead" : "";
    field.placeholder = isJson ? `${example}  Ctrl+Enter sends` : `Send a message${effect}`;
    if (isFirstShow && !watch.newest) field.focus();
  }
  return { element, update, field };
}
