// Small pieces that many views use.

import { reasonOf } from "../data/http.js";
import { parse } from "../data/json.js";
import { fill, h } from "./dom.js";
import { number } from "./format.js";
import { icon } from "./icons.js";

/** @typedef {import("./dom.js").Child} Child */

/** @type {(label: Child, onclick: () => unknown, style?: string) => HTMLButtonElement} */
export const button = (label, onclick, style = "") =>
  h("button", { type: "button", class: `button ${style}`, onclick }, label);

/** @type {(name: import("./icons.js").IconName, label: string, onclick: () => unknown, style?: string) => HTMLElement} */
export const iconButton = (name, label, onclick, style = "") =>
  h(
    "button",
    { type: "button", class: `button quiet square ${style}`, title: label, "aria-label": label, onclick },
    icon(name),
  );

/** @type {(status: string, label?: string) => HTMLElement} */
export const badge = (status, label = status) => h("span", { class: "badge", "data-status": status }, label);

/** @type {(title: string, ...hint: Child[]) => HTMLElement} */
export const empty = (title, ...hint) => h("div", "empty", h("strong", {}, title), h("div", {}, ...hint));

/** @type {(...text: Child[]) => HTMLElement} */
export const problem = (...text) => h("div", { class: "problem", role: "alert" }, ...text);

/** What stands in for an answer that has failed or has yet to come. @type {(answer: {error?: string}) => HTMLElement} */
export const unready = ({ error }) => (error ? problem(error) : h("div", "empty loading", "Loading…"));

/**
 * Text of any length, of which a long one shows its start until asked.
 * @param {string} text
 * @param {string} style
 * @param {number} most
 */
export function longText(text, style, most = 4000) {
  const element = h("div", style, text.length > most ? `${text.slice(0, most)}… ` : text);
  if (text.length > most) {
    element.append(button(`Show all ${number(text.length)} characters`, () => fill(element, text), "link"));
  }
  return element;
}

/**
 * A `details` whose content is built when it is first opened.
 * @param {string} style
 * @param {Child[]} summary
 * @param {() => Child} content
 * @param {{isOpen?: boolean, onToggle?: (isOpen: boolean) => void}} options
 */
export function fold(style, summary, content, { isOpen = false, onToggle } = {}) {
  const body = h("div", "fold-body", isOpen && content());
  const element = h(
    "details",
    { class: `fold ${style}`, open: isOpen },
    h("summary", {}, icon("right"), ...summary),
    body,
  );
  element.addEventListener("toggle", () => {
    if (element.open && !body.hasChildNodes()) fill(body, content());
    if (element.open !== isOpen) onToggle?.(element.open);
    isOpen = element.open;
  });
  return element;
}

/** @type {(label: string, text: string | undefined, onType: (text: string) => void) => HTMLTextAreaElement} */
export function editor(label, text = "", onType) {
  const rows = Math.min(14, Math.max(2, text.split("\n", 14).length));
  const field = h("textarea", { class: "editor", "aria-label": label, spellcheck: "false", rows }, text);
  field.addEventListener("input", () => onType(field.value));
  return field;
}

/** It throws an error that has the label. @type {(text: string, label: string | null) => unknown} */
export function jsonOf(text, label) {
  try {
    return parse(text);
  } catch (error) {
    throw new Error(`${label} is not valid JSON: ${reasonOf(error)}`);
  }
}

/** @param {HTMLTextAreaElement} field */
export const jsonIn = (field) => jsonOf(field.value, field.ariaLabel);

/**
 * Runs an action once at a time. If it fails, `errors` shows why, and what was typed stays.
 * @param {HTMLElement} errors
 * @param {() => unknown} action
 */
export async function attempt(errors, action) {
  if (errors.ariaBusy) return;
  errors.ariaBusy = "true";
  fill(errors);
  try {
    await action();
  } catch (error) {
    fill(errors, problem(reasonOf(error)));
  }
  errors.ariaBusy = null;
}

/** @type {(label: string, columns: string[], rows: Child[][]) => HTMLElement} */
export const table = (label, columns, rows) =>
  h(
    "div",
    "table",
    h(
      "table",
      { "aria-label": label },
      h(
        "thead",
        {},
        h(
          "tr",
          {},
          columns.map((column) => h("th", { scope: "col" }, column)),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map((cells) =>
          h(
            "tr",
            {},
            cells.map((cell) => h("td", {}, cell)),
          ),
        ),
      ),
    ),
  );
