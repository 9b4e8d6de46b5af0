// A pending question: an approval request in LangGraph's form, or anything else.

import { readPendingFile, run } from "../data/actions.js";
import { keyOf } from "../data/answers.js";
import { isLost, reasonOf } from "../data/http.js";
import { nameOf, pathOf } from "../data/ids.js";
import { isObject, listOf } from "../data/json.js";
import { decisive } from "../ui/decisive.js";
import { h } from "../ui/dom.js";
import { brief, time, visible } from "../ui/format.js";
import { jsonTree } from "../ui/json-tree.js";
import { attempt, editor, fold, jsonIn } from "../ui/parts.js";
import { approval } from "./approval.js";
import { schemaForm } from "./form.js";

/**
 * What a question's controls work with. `send` does nothing if its function gives no answer, and tells `onRefusal` why
 * an answer was not taken.
 * @typedef {{parts: import("../data/answers.js").Part[], save(): void, send(answer: () => unknown, onRefusal?: (why: string) => void): void}} Form
 * @typedef {import("../data/answers.js").Answers} Answers
 */

/** @type {(watch: import("../data/watch.js").Watch, asked: Question, answers: Answers) => HTMLElement} */
export function questionView(watch, asked, answers) {
  const { id, source = "", node, question, schema, changed, is_answered, deadline_ms } = asked;
  const calls = isObject(question) ? listOf(question.action_requests).filter(isObject) : [];
  const configs = isObject(question) ? listOf(question.review_configs).filter(isObject) : [];
  const [errors, key, sheet] = [h("div"), keyOf(asked), answers.sheet(asked, calls.length || 1)];
  /** @type {Form["send"]} */
  const send = (answer, onRefusal) =>
    attempt(errors, async () => {
      const given = await answer();
      if (given === undefined) return;
      await run(watch, { command: { resume: { [id]: given } } }).catch((error) => {
        // It may have arrived, and its text must not then be offered as unused.
        if (isLost(error)) answers.save(key, sheet, true);
        else onRefusal?.(reasonOf(error));
        throw error;
      });
      answers.save(key, sheet, true);
      /** @type {HTMLElement | null} */ (element.querySelector(":focus"))?.blur();
    }).then(() => errors.firstElementChild?.scrollIntoView({ block: "nearest" }));
  const form = watch.served ? { parts: sheet.parts, save: () => answers.save(key, sheet), send } : undefined;
  const title = calls.length ? "Approval needed" : "Waiting for an answer";
  const summary = [h("strong", {}, title), h("span", "hint", [...pathOf(source).map(nameOf), node].join(" › "))];
  const content = [
    changed && h("p", "changed", visible(changed)),
    is_answered && h("p", "changed", "This was answered before the run failed. Resume uses that answer again."),
    deadline_ms !== undefined &&
      h(
        "p",
        "deadline",
        `Without an answer by ${time(deadline_ms)}, the answer is `,
        h("code", {}, brief(visible(JSON.stringify(asked.default)), 200)),
      ),
    calls.length
      ? approval(calls, configs, form, (path, isPatient) => readPendingFile(watch, source, path, isPatient))
      : [wording(asked), form && (schema ? fieldsForm(schema, form) : answerForm(form))],
    errors,
  ];
  const element = fold("question", summary, () => content.flat(), { isOpen: true });
  element.tabIndex = -1;
  return element;
}

/** A question can carry its schema too, as an MCP server's does. The form shows that. @param {Question} asked */
function wording({ question, schema }) {
  if (!schema) return jsonTree(question);
  if (typeof question === "string") return h("p", "wording", visible(question));
  return jsonTree(
    isObject(question) ? Object.fromEntries(Object.entries(question).filter(([key]) => key !== "schema")) : question,
  );
}

/** @type {(schema: unknown, form: Form) => HTMLElement} */
function fieldsForm(schema, { parts: [{ texts } = { texts: {} }], save, send }) {
  const { element, read, mark } = schemaForm(schema, texts, save);
  const submit = decisive("Answer", () => send(read, mark), "primary");
  return h("div", "answer", element, h("div", "buttons", submit));
}

/** @param {Form} form */
function answerForm({ parts: [{ texts } = { texts: {} }], save, send }) {
  const field = editor("The answer", texts.answer, (text) => {
    texts.answer = text;
    save();
  });
  field.placeholder = 'Any JSON, such as "yes", true or {"choice": 2}';
  return h(
    "div",
    "answer",
    field,
    h(
      "div",
      "buttons",
      decisive("Answer", () => send(() => jsonIn(field)), "primary"),
      decisive("Send as text", () => send(() => field.value)),
    ),
  );
}

/**
 * What was typed for a question that has gone.
 * @param {string} key
 * @param {import("../data/answers.js").Sheet} sheet
 * @param {Answers} answers
 * @param {() => void} onDiscard
 */
export function unusedView(key, sheet, answers, onDiscard) {
  const fields = sheet.parts.flatMap(({ texts }) =>
    Object.keys(texts)
      .filter((kind) => texts[kind])
      .map((kind) =>
        editor("What you typed", texts[kind], (text) => {
          // A sheet with no text would go, and take the field with it.
          texts[kind] = text || " ";
          answers.save(key, sheet);
        }),
      ),
  );
  const discard = () => {
    answers.discard(key);
    onDiscard();
  };
  const why = "What you typed was not used: its question has changed, or was settled some other way.";
  return h("div", "unused", h("div", "unsent", why, decisive("Discard", discard)), fields);
}
