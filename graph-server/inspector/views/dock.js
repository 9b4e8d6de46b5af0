// What is under every tab: a way back from the past, failures, pending questions, waits and the composer.

import { Answers } from "../data/answers.js";
import { redraw } from "../data/app.js";
import { go, route } from "../data/route.js";
import { h, keyed, region } from "../ui/dom.js";
import { plural } from "../ui/format.js";
import { button, problem } from "../ui/parts.js";
import { activity } from "./activity.js";
import { composer } from "./composer.js";
import { questionView, unusedView } from "./question.js";
import { rewindNotes } from "./rewind-notes.js";
import { foldedTodos } from "./todos.js";
import { waitView } from "./wait.js";

/** Further questions appear as these are answered. */
const MOST_QUESTIONS = 20;

/** @type {(watch: import("../data/watch.js").Watch) => View} */
export function dock(watch) {
  const [notes, questions, unused, input] = [h("div"), h("div", "questions"), h("div", "questions"), composer(watch)];
  const [drawNotes, drawQuestions, drawUnused] = [region(notes), keyed(questions), keyed(unused)];
  const answers = new Answers(watch.thread);
  const [rewinds, plan, work] = [rewindNotes(watch), foldedTodos(watch), activity(watch)];

  let [wasAside, known] = [false, 0];

  /** Someone whose form goes while they type carries on where its text now is, or else in the message box. */
  function keepTyping(/** @type {HTMLTextAreaElement} */ gone) {
    const fields = [...unused.querySelectorAll("textarea"), ...questions.querySelectorAll("textarea")];
    const heir = fields.find((field) => field.value === gone.value && field.closest(".unused, .wait"));
    (heir ?? input.field).focus();
    heir?.setSelectionRange(gone.selectionStart, gone.selectionEnd);
  }

  function update() {
    const typing = questions.querySelector("textarea:focus");
    const { record } = watch;
    const answer = watch.state();
    const [run] = watch.runs()?.newest ?? [];
    const failure = !route.at && record?.status === "failed" && (answer.value?.failures[0]?.join(": ") ?? run?.error);
    const step = watch.tree.get(route.at)?.step;
    const queued = watch.live.queued.size;
    drawNotes([route.at, step, failure, queued], () => [
      route.at &&
        h(
          "div",
          "past",
          h("span", {}, step === undefined ? `Viewing checkpoint ${route.at}` : `Viewing step ${step}`),
          button("Back to the latest", () => go({ at: "" })),
        ),
      queued > 0 && h("p", { class: "hint queued", role: "status" }, `${plural(queued, "run")} queued`),
      failure && problem(h("strong", {}, "The run failed. "), failure),
    ]);
    for (const part of [rewinds, plan, work]) part.update();
    // What has been typed into a question stays while the past is looked at.
    questions.hidden = Boolean(route.at) || (record?.status === "running" && !typing);
    if (answer.value && !answer.params?.at) {
      const asked = answer.value.interrupts;
      if (watch.live.refusedRun) answers.markUnsent(asked);
      /** @type {<T>(all: T[], view: (one: T) => Element) => [string, () => Element][]} */
      const views = (all, view) =>
        all.slice(0, MOST_QUESTIONS).map((one) => [JSON.stringify([one, watch.served]), () => view(one)]);
      drawQuestions([
        ...views(asked, (question) => questionView(watch, question, answers)),
        ...views(answer.value.waits, (wait) => waitView(watch, wait)),
      ]);
      drawUnused(
        answers.unused(watch.graph, asked).map(([key, sheet]) => [key, () => unusedView(key, sheet, answers, redraw)]),
      );
    }
    // In the other tabs they are folded, to leave room.
    const isAside = !["", "conversation"].includes(route.tab);
    if (isAside !== wasAside || (known === 0 && questions.childElementCount > 0)) {
      for (const question of questions.children) question.toggleAttribute("open", !isAside);
    }
    [wasAside, known] = [isAside, questions.childElementCount];
    input.element.hidden = Boolean(route.at || watch.graph) || !watch.served;
    input.update();
    if (typing instanceof HTMLTextAreaElement && !typing.isConnected) keepTyping(typing);
  }
  const parts = [plan.element, notes, work.element, rewinds.element, unused, questions, input.element];
  return { element: h("div", "dock", parts), update };
}
