// An approval request: each call whole, and the decisions on them.

import { effectOf, fileKey, fileOf } from "../data/file-call.js";
import { isObject, listOf, textOf } from "../data/json.js";
import { decisive, watchingButtons } from "../ui/decisive.js";
import { fill, h, region } from "../ui/dom.js";
import { visible } from "../ui/format.js";
import { badge, button, editor } from "../ui/parts.js";
import { argumentFields, editedArguments, isAsJson, switchEditor } from "./arguments.js";
import { pathText } from "./file-changes.js";
import { requestParts } from "./request.js";

/** @typedef {import("../data/answers.js").Part} Part */
/** @typedef {import("../data/file-call.js").Known} Known */

/** The decisions that take a text. @type {Record<string, {opens: string, field?: string, confirms: string}>} */
const FORMS = {
  edit: { opens: "Edit", confirms: "Run with these arguments" },
  respond: { opens: "Respond", field: "The result to give the model", confirms: "Give this result" },
  reject: { opens: "Reject", field: "A reason for the model (optional)", confirms: "Reject the call" },
};

/** How long after a key the diff follows an edit. */
const TYPING_MS = 150;

/** It throws if the text will not do. @type {(call: Fields, part: Part, type?: string) => Fields} */
function decisionOn(call, part, type = part.kind) {
  if (type === "edit") return { type, edited_action: { name: call.name, args: editedArguments(call, part) } };
  const text = part.texts[type ?? ""] ?? "";
  return { type, message: type === "respond" ? text : text || undefined };
}

/** The arguments that would run, or nothing while an edit is not valid. @type {(call: Fields, part: Part) => unknown} */
function argumentsNow(call, part) {
  try {
    return part.kind === "edit" ? editedArguments(call, part) : call.args;
  } catch {
    return undefined;
  }
}

/**
 * The answer is sent once every call has its decision.
 * @param {Fields[]} calls
 * @param {Fields[]} configs
 * @param {import("./question.js").Form | undefined} form
 * @param {(path: string, isPatient: boolean) => Promise<Known>} readFile
 */
export function approval(calls, configs, form, readFile) {
  const rows = calls.map((call, index) => {
    const [title, body, element] = [h("div", "request-title"), h("div", "request-body"), h("div", "answer")];
    const [part, allowed] = [form?.parts[index] ?? { texts: {} }, listOf(configs[index]?.allowed_decisions)];
    const isUsual = call.description === `\`${call.name}\` needs approval before it runs.`;
    const [why, end] = [isUsual ? "" : visible(textOf(call.description) ?? ""), h("div", "request-end")];
    const whole = h("div", "request", title, why && h("div", "request-why hint", why), body, form && element, end);
    // The buttons are in view before the call's end is, so they must say when there is more to read.
    new IntersectionObserver((seen) => whole.classList.toggle("has-more", !seen.at(-1)?.isIntersecting)).observe(end);
    element.tabIndex = -1;
    return { call, part, allowed, element, whole, title, body, fill: region(element), fillBody: region(body) };
  });
  /** @typedef {(typeof rows)[number]} Row */
  const footer = h("div", "buttons");
  const drawFooter = region(footer);
  /** The files that the model's calls name, as they are now. @type {Map<string, Known>} */
  const files = new Map();
  let typing = 0;

  for (const path of new Set(calls.flatMap(({ name, args }) => fileOf(name, args) ?? []))) {
    files.set(path, { problem: "it is being read" });
    readFile(path, true).then((file) => {
      files.set(path, file);
      watchingButtons(drawCalls);
    });
  }

  /** It throws if a call would run on a file that is no longer as its diff has it. @param {Fields[]} decisions */
  async function checkFiles(decisions) {
    const running = rows.filter((_, index) => ["approve", "edit"].includes(`${decisions[index]?.type}`));
    const paths = new Set(running.flatMap(({ call }) => fileOf(call.name, call.args) ?? []));
    const changed = [];
    for (const path of paths) {
      const shown = files.get(path)?.text;
      if (shown === undefined) continue;
      const file = await readFile(path, false);
      files.set(path, file);
      if (file.text !== shown) changed.push(pathText(path));
    }
    if (changed.length === 0) return;
    watchingButtons(drawCalls);
    throw new Error(`Nothing was sent: ${changed.join(", ")} changed since it was shown. Check the new diff first.`);
  }

  /** @type {(answer: () => {decisions: Fields[]} | undefined) => void} */
  const submit = (answer) =>
    form?.send(async () => {
      const given = answer();
      if (given) await checkFiles(given.decisions);
      return given;
    });

  /** Each call is shown on its file as the calls before it would leave that. */
  function drawCalls() {
    const now = new Map([...files].map(([path, file]) => [fileKey(path), file]));
    for (const { call, part, title, fillBody } of rows) {
      const args = argumentsNow(call, part);
      const path = fileOf(call.name, args);
      const file = now.get(fileKey(path ?? "")) ?? { problem: "the model's call was for another file" };
      fillBody([JSON.stringify(args), file.text, file.problem], () => {
        const parts = requestParts(call.name, args ?? {}, file);
        fill(title, parts.title);
        return parts.body;
      });
      if (path === undefined || !isObject(args) || ["reject", "respond"].includes(part.kind ?? "")) continue;
      const { result } = effectOf(call.name, args, file);
      if (result !== undefined) now.set(fileKey(path), { text: result });
    }
  }

  function draw() {
    drawCalls();
    if (!form) return;
    for (const row of rows) {
      const { part, whole, body, element } = row;
      const isEditing = part.kind === "edit" && !part.isMade;
      row.fill([part.kind, part.isMade, part.isJson], () => controls(row, form));
      whole.dataset.state = isEditing ? "editing" : part.isMade ? "made" : "open";
      // An edit's diff is under its fields. Any other arguments are in the fields already.
      if (!isEditing && body.parentNode !== whole) element.before(body);
    }
    const untouched = rows.filter(({ part }) => !part.kind);
    const open = rows.filter(({ part }) => part.kind && !part.isMade).length;
    const canApprove = untouched.length > 0 && untouched.every(({ allowed }) => allowed.includes("approve"));
    const isWhole = rows.every(({ part }) => part.isMade);
    drawFooter([canApprove, isWhole, open > 0], () => [
      canApprove && decisive("Approve all that are undecided", approveRest),
      isWhole && decisive("Send the decisions", () => submit(answer), "primary"),
      open > 0 && h("span", "hint", "Nothing is sent while a form is open."),
    ]);
  }

  /** @type {(changed: Row[], kind: string | undefined, isMade: boolean) => void} */
  function set(changed, kind, isMade) {
    const focused = changed.find(({ element }) => element.contains(document.activeElement));
    for (const { part } of changed) Object.assign(part, { kind, isMade });
    form?.save();
    watchingButtons(draw);
    const fields = [...(changed[0]?.element.querySelectorAll("textarea") ?? [])];
    const field = fields.find(({ ariaLabel }) => ariaLabel === "content" || ariaLabel === "new_string") ?? fields[0];
    if (field) field.focus();
    else focused?.element.focus({ preventScroll: true });
  }

  const answer = () =>
    rows.every(({ part }) => part.isMade)
      ? { decisions: rows.map(({ call, part }) => decisionOn(call, part)) }
      : undefined;

  /** @type {(row: Row, kind: string) => void} */
  const decide = (row, kind) =>
    submit(() => {
      const decision = decisionOn(row.call, row.part, kind);
      if (rows.length === 1) return { decisions: [decision] };
      set([row], kind, true);
      return answer();
    });

  const approveRest = () =>
    submit(() => {
      const untouched = rows.filter(({ part }) => !part.kind);
      set(untouched, "approve", true);
      return answer();
    });

  /** @type {(row: Row, form: import("./question.js").Form) => import("../ui/dom.js").Child} */
  function controls(row, { save, send }) {
    const { call, part, allowed, body } = row;
    const { kind = "", isMade } = part;
    const [wording, text, back] = [FORMS[kind], part.texts[kind], () => set([row], undefined, false)];
    if (isMade) {
      const made = badge(kind === "approve" ? "done" : "waiting", kind);
      return [
        kind !== "edit" && text && h("div", "json request-arguments", text),
        h("div", "buttons", made, button("Change", back, "link")),
      ];
    }
    if (!wording) {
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
    const buttons = [decisive(wording.confirms, () => decide(row, kind), "primary"), button("Back", back)];
    if (wording.field) {
      const field = editor(wording.field, text, (typed) => {
        part.texts[kind] = typed;
        save();
      });
      field.placeholder = wording.field;
      return [field, h("div", "buttons", buttons)];
    }
    const fields = argumentFields(call, part, () => {
      save();
      clearTimeout(typing);
      typing = window.setTimeout(() => watchingButtons(drawCalls), TYPING_MS);
    });
    // It gives no answer, so `send` only shows why the text will not do.
    const change = () =>
      send(() => {
        switchEditor(call, part);
        set([row], kind, false);
      });
    const other = button(isAsJson(call, part) ? "Edit as text" : "Edit as JSON", change, "link other-editor");
    return [other, ...fields, fileOf(call.name, call.args) !== undefined && body, h("div", "buttons", buttons)];
  }

  draw();
  return [...rows.map(({ whole }) => whole), form && rows.length > 1 && footer];
}
