// An approval request: each call whole, and the decisions on them.

import { isObject, listOf, pretty, textOf } from "../data/json.js";
import { decisive, watchingButtons } from "../ui/decisive.js";
import { h, region } from "../ui/dom.js";
import { visible } from "../ui/format.js";
import { badge, button, editor, jsonOf } from "../ui/parts.js";

/** @typedef {import("../data/answers.js").Part} Part */

/** The decisions that take a text. @type {Record<string, {opens: string, field: string, confirms: string}>} */
const FORMS = {
  edit: { opens: "Edit", field: "The arguments", confirms: "Run with these arguments" },
  respond: { opens: "Respond", field: "The result to give the model", confirms: "Give this result" },
  reject: { opens: "Reject", field: "A reason for the model (optional)", confirms: "Reject the call" },
};

/** @type {(call: Fields, part: Part, kind?: string) => string} */
const textFor = (call, { texts }, kind = "") => texts[kind] ?? (kind === "edit" ? visible(pretty(call.args)) : "");

/** It throws if the text will not do. @type {(call: Fields, part: Part, type?: string) => Fields} */
function decisionOn(call, part, type = part.kind) {
  const text = textFor(call, part, type);
  if (type === "edit") return { type, edited_action: { name: call.name, args: jsonOf(text, "The arguments") } };
  return { type, message: type === "respond" ? text : text || undefined };
}

/**
 * The answer is sent once every call has its decision.
 * @param {Fields[]} calls
 * @param {Fields[]} configs
 * @param {import("./question.js").Form | undefined} form
 */
export function approval(calls, configs, form) {
  if (!form) return calls.map((call) => requestView(call));
  const { save, send } = form;
  const rows = calls.map((call, index) => {
    const element = h("div", { class: "answer", tabindex: -1 });
    const [part, allowed] = [form.parts[index] ?? { texts: {} }, listOf(configs[index]?.allowed_decisions)];
    return { call, part, allowed, element, fill: region(element) };
  });
  /** @typedef {(typeof rows)[number]} Row */
  const footer = h("div", "buttons");
  const drawFooter = region(footer);

  function draw() {
    for (const row of rows) row.fill([row.part.kind, row.part.isMade], () => controls(row));
    const untouched = rows.filter(({ part }) => !part.kind);
    const open = rows.filter(({ part }) => part.kind && !part.isMade).length;
    const canApprove = untouched.length > 0 && untouched.every(({ allowed }) => allowed.includes("approve"));
    const isWhole = rows.every(({ part }) => part.isMade);
    drawFooter([canApprove, isWhole, open > 0], () => [
      canApprove && decisive("Approve all that are undecided", approveRest),
      isWhole && decisive("Send the decisions", () => send(answer), "primary"),
      open > 0 && h("span", "hint", "Nothing is sent while a form is open."),
    ]);
  }

  /** @type {(changed: Row[], kind: string | undefined, isMade: boolean) => void} */
  function set(changed, kind, isMade) {
    const focused = changed.find(({ element }) => element.contains(document.activeElement));
    for (const { part } of changed) Object.assign(part, { kind, isMade });
    save();
    watchingButtons(draw);
    (changed[0]?.element.querySelector("textarea") ?? focused?.element)?.focus();
  }

  const answer = () =>
    rows.every(({ part }) => part.isMade)
      ? { decisions: rows.map(({ call, part }) => decisionOn(call, part)) }
      : undefined;

  /** @type {(row: Row, kind: string) => void} */
  const decide = (row, kind) =>
    send(() => {
      const decision = decisionOn(row.call, row.part, kind);
      if (rows.length === 1) return { decisions: [decision] };
      set([row], kind, true);
      return answer();
    });

  const approveRest = () =>
    send(() => {
      const untouched = rows.filter(({ part }) => !part.kind);
      set(untouched, "approve", true);
      return answer();
    });

  /** @param {Row} row */
  function controls(row) {
    const { call, part, allowed } = row;
    const { kind = "", isMade } = part;
    const [wording, text, back] = [FORMS[kind], textFor(call, part, kind), () => set([row], undefined, false)];
    if (isMade) {
      const made = badge(kind === "approve" ? "done" : "waiting", kind);
      return [
        text && h("div", "json request-arguments", text),
        h("div", "buttons", made, button("Change", back, "link")),
      ];
    }
    if (wording) {
      const field = editor(wording.field, text, (typed) => {
        part.texts[kind] = typed;
        save();
      });
      field.placeholder = wording.field;
      const confirm = decisive(wording.confirms, () => decide(row, kind), "primary");
      return [field, h("div", "buttons", confirm, button("Back", back))];
    }
    const others = Object.entries(FORMS).filter(([other]) => allowed.includes(other));
    return h(
      "div",
      "buttons",
      allowed.includes("approve") && decisive("Approve", () => decide(row, "approve"), "primary"),
      others.map(([other, { opens }]) =>
        button(opens, () => set([row], other, false), other === "reject" ? "danger" : ""),
      ),
    );
  }

  draw();
  return [...rows.map(({ call, element }) => requestView(call, element)), rows.length > 1 && footer];
}

/**
 * Nothing is folded away or cut short, since this is what is being approved.
 * @param {Fields} call
 * @param {HTMLElement} [controls]
 */
function requestView({ name, description, args }, controls) {
  const rows = Object.entries(isObject(args) ? args : { args }).map(([key, value]) =>
    h(
      "div",
      "json-row",
      h("span", "json-key", visible(key)),
      h("div", "json", visible(typeof value === "string" ? value : pretty(value))),
    ),
  );
  return h(
    "div",
    "request",
    h(
      "div",
      "request-why",
      h("code", "call-name", visible(`${name}`)),
      h("span", "hint", visible(textOf(description) ?? "")),
    ),
    h("div", "json request-arguments", rows),
    controls,
  );
}
