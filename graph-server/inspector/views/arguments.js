// Editing a call's arguments: a field for each, or all of them as JSON.

import { isObject, pretty } from "../data/json.js";
import { fill, h } from "../ui/dom.js";
import { brief, visible } from "../ui/format.js";
import { editor, jsonOf } from "../ui/parts.js";
import { argumentsOf } from "./request.js";

/** @typedef {import("../data/answers.js").Part} Part */

const WHOLE = "The arguments";

/** A part's `texts` have the JSON under `edit`, and under this key what was typed into a field since. @param {string} name */
const keyOf = (name) => `edit/${name}`;

/** @type {(call: Fields, part: Part) => unknown} */
const startOf = (call, { texts }) => (texts.edit === undefined ? call.args : jsonOf(texts.edit, WHOLE));

/**
 * The line ending of a value that can be edited as text. A field turns every ending into `\n`, so it cannot hold a mix.
 * @param {unknown} value
 */
function endingOf(value) {
  if (typeof value !== "string") return undefined;
  if (!value.includes("\r")) return "\n";
  return /\r(?!\n)|(?<!\r)\n/.test(value) ? undefined : "\r\n";
}

/** An argument that was not touched stays exactly as it was. It throws if JSON is not valid. @type {(call: Fields, part: Part) => unknown} */
export function editedArguments(call, part) {
  const start = startOf(call, part);
  if (!isObject(start)) return start;
  const edited = Object.entries(start).map(([name, value]) => {
    const [typed, ending] = [part.texts[keyOf(name)], endingOf(value)];
    if (typed === undefined) return [name, value];
    return [name, ending ? typed.replaceAll("\n", ending) : jsonOf(typed, name)];
  });
  return Object.fromEntries(edited);
}

/** @type {(call: Fields, part: Part) => boolean} */
export const isAsJson = (call, part) => part.isJson ?? !isObject(call.args);

/** Goes from the fields to JSON or back, with what was typed. It throws if that is not valid. @type {(call: Fields, part: Part) => void} */
export function switchEditor(call, part) {
  const [args, wasJson] = [editedArguments(call, part), isAsJson(call, part)];
  if (wasJson && !isObject(args)) throw new Error(`${WHOLE} must be a JSON object.`);
  for (const key of Object.keys(part.texts)) if (key.startsWith(keyOf(""))) delete part.texts[key];
  if (part.texts.edit !== undefined || pretty(args) !== pretty(call.args)) part.texts.edit = visible(pretty(args));
  part.isJson = !wasJson;
}

/** @type {(call: Fields, part: Part, onType: () => void) => HTMLElement[]} */
export function argumentFields(call, part, onType) {
  /** @type {(label: string, key: string, initial: string) => HTMLTextAreaElement} */
  const field = (label, key, initial) =>
    editor(label, part.texts[key] ?? initial, (typed) => {
      part.texts[key] = typed;
      onType();
    });
  if (isAsJson(call, part)) return [field(WHOLE, "edit", visible(pretty(call.args)))];
  return argumentsOf(startOf(call, part)).map(([name, value]) => {
    const isText = endingOf(value) !== undefined;
    const input = field(visible(name), keyOf(name), isText ? `${value}` : visible(pretty(value)));
    if (!input.value.includes("\n")) input.rows = 1;
    // A field draws such characters as nothing, or lets them reorder its text.
    const warning = h("p", "changed");
    const warn = () => {
      const hidden = [...new Set(input.value)].filter((character) => visible(character) !== character);
      warning.hidden = hidden.length === 0;
      fill(
        warning,
        `This has invisible characters, which "Edit as JSON" shows: ${brief(visible(hidden.join(" ")), 70)}`,
      );
    };
    input.addEventListener("input", warn);
    warn();
    return h(
      "div",
      "argument",
      h("span", "json json-key", visible(name), !isText && h("span", "hint", " JSON")),
      warning,
      input,
    );
  });
}
