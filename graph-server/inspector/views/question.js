// A pending question: an approval request in LangGraph's form, or anything else.

import { run } from "../data/actions.js";
import { nameOf, pathOf } from "../data/ids.js";
import { isObject, listOf, pretty, textOf } from "../data/json.js";
import { fill, h } from "../ui/dom.js";
import { visible } from "../ui/format.js";
import { jsonTree } from "../ui/json-tree.js";
import { attempt, badge, button, editor, fold, jsonIn } from "../ui/parts.js";

/** @typedef {(answer: () => unknown) => Promise<void>} Send */

/** @type {(watch: import("../data/watch.js").Watch, question: Question) => HTMLElement} */
export function questionView(watch, { id, source = "", node, question }) {
  const errors = h("div");
  /** @type {Send | undefined} */
  const send = watch.served
    ? (answer) => attempt(errors, () => run(watch, { command: { resume: { [id]: answer() } } }))
    : undefined;
  const calls = isObject(question) ? listOf(question.action_requests).filter(isObject) : [];
  const configs = isObject(question) ? listOf(question.review_configs).filter(isObject) : [];
  const title = calls.length ? "Approval needed" : "Waiting for an answer";
  const summary = [h("strong", {}, title), h("span", "hint", [...pathOf(source).map(nameOf), node].join(" › "))];
  const content = calls.length
    ? approval(calls, configs, send, errors)
    : [jsonTree(question), send && answerForm(send)];
  return fold("question", summary, () => [...content, errors], { isOpen: true });
}

/** @param {Send} send */
function answerForm(send) {
  const field = editor("The answer");
  field.placeholder = 'Any JSON, such as "yes", true or {"choice": 2}';
  return h(
    "div",
    "answer",
    field,
    h(
      "div",
      "buttons",
      button("Answer", () => send(() => jsonIn(field)), "primary"),
      button("Send as text", () => send(() => field.value)),
    ),
  );
}

/**
 * The answer is sent once every call has its decision.
 * @param {Fields[]} calls
 * @param {Fields[]} configs
 * @param {Send | undefined} send
 * @param {HTMLElement} errors
 */
function approval(calls, configs, send, errors) {
  /** @type {(Fields | undefined)[]} */
  const decisions = calls.map(() => undefined);
  const allowed = (/** @type {number} */ index) => listOf(configs[index]?.allowed_decisions);
  const views = calls.map((call, index) => {
    /** @param {Fields | undefined} decision */
    const decide = async (decision) => {
      decisions[index] = decision;
      if (decisions.every(Boolean)) await send?.(() => ({ decisions }));
    };
    return h(
      "div",
      "request",
      h(
        "div",
        "request-why",
        h("code", "call-name", visible(`${call.name}`)),
        h("span", "hint", visible(textOf(call.description) ?? "")),
      ),
      argumentsView(call.args),
      send && choices(call, allowed(index), decide, errors, calls.length > 1),
    );
  });
  const canApproveAll = send && calls.length > 1 && calls.every((_, index) => allowed(index).includes("approve"));
  const approveRest = () => send?.(() => ({ decisions: decisions.map((decision) => decision ?? { type: "approve" }) }));
  return [...views, canApproveAll && h("div", "buttons", button("Approve all that are undecided", approveRest))];
}

/** Nothing is folded away or cut short, since this is what is being approved. @param {unknown} args */
function argumentsView(args) {
  const rows = Object.entries(isObject(args) ? args : { args }).map(([name, value]) =>
    h(
      "div",
      "json-row",
      h("span", "json-key", visible(name)),
      h("div", "json", visible(typeof value === "string" ? value : pretty(value))),
    ),
  );
  return h("div", "json request-arguments", rows);
}

/**
 * @param {Fields} call
 * @param {unknown[]} allowed
 * @param {(decision: Fields | undefined) => Promise<void>} decide
 * @param {HTMLElement} errors
 * @param {boolean} hasOthers
 */
function choices(call, allowed, decide, errors, hasOthers) {
  const element = h("div", "answer");

  /** @param {Fields} decision */
  function settle(decision) {
    if (hasOthers)
      fill(element, h("div", "buttons", badge("done", `${decision.type}`), button("Change", offer, "link")));
    decide(decision);
  }

  /** @type {(field: HTMLTextAreaElement, label: string, decision: () => Fields) => void} */
  function ask(field, label, decision) {
    const confirm = async () => {
      /** @type {Fields | undefined} */
      let made;
      await attempt(errors, () => {
        made = decision();
      });
      if (made) settle(made);
    };
    fill(element, field, h("div", "buttons", button(label, confirm, "primary"), button("Back", offer)));
    field.focus();
  }

  function edit() {
    const field = editor("The arguments", visible(pretty(call.args)));
    ask(field, "Run with these arguments", () => ({
      type: "edit",
      edited_action: { name: call.name, args: jsonIn(field) },
    }));
  }

  /** @type {(type: string, placeholder: string, label: string) => void} */
  function reply(type, placeholder, label) {
    const field = Object.assign(editor(placeholder), { placeholder });
    ask(field, label, () => ({ type, message: type === "reject" ? field.value || undefined : field.value }));
  }

  function offer() {
    const hadFocus = element.contains(document.activeElement);
    decide(undefined);
    const buttons = [
      allowed.includes("approve") && button("Approve", () => settle({ type: "approve" }), "primary"),
      allowed.includes("edit") && button("Edit", edit),
      allowed.includes("respond") &&
        button("Respond", () => reply("respond", "The result to give the model", "Give this result")),
      allowed.includes("reject") &&
        button("Reject", () => reply("reject", "A reason for the model (optional)", "Reject the call"), "danger"),
    ];
    fill(element, h("div", "buttons", buttons));
    if (hadFocus) element.querySelector("button")?.focus();
  }

  offer();
  return element;
}
