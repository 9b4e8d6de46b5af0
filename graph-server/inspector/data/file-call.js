// What a call of `write_file` or `edit_file` would do to its file.

import { isObject } from "./json.js";

/**
 * A file's text, null if there is no such file, or else why that is not known.
 * @typedef {{text?: string | null, problem?: string}} Known
 * `shows` names the arguments that the two texts stand for. `result` is the file afterwards, and without it the two
 * texts are only a part of the file.
 * @typedef {{before: string, after: string, result?: string, shows: string[], note?: string, warning?: string}} Effect
 */

/** The file that a call changes, if it is a call that has a diff. @type {(name: unknown, args: unknown) => string | undefined} */
export function fileOf(name, args) {
  const needs = name === "write_file" ? ["content"] : name === "edit_file" ? ["old_string", "new_string"] : undefined;
  if (!needs || !isObject(args) || ![...needs, "file_path"].every((key) => typeof args[key] === "string")) return;
  return `${args.file_path}`;
}

/** @type {(text: string) => string} */
const plain = (text) => text.replaceAll("\r\n", "\n");

/**
 * Line endings are left out of the two texts only if they do not change.
 * @param {string} before
 * @param {string} after
 * @param {boolean} isExact Whether the tool writes `after` as it is. Otherwise it keeps the file's CRLF.
 */
function change(before, after, isExact) {
  if (!isExact) return { before: plain(before), after, result: after.replaceAll("\n", "\r\n") };
  const staysCrlf = before.includes("\r\n") && ![before, after].some((text) => /(?<!\r)\n/.test(text));
  return staysCrlf ? { before: plain(before), after: plain(after), result: after } : { before, after, result: after };
}

/**
 * For a call that has a `fileOf`. It follows the harness's `Edit::apply` and `TextFile::rewrite`.
 * @type {(name: unknown, args: Fields, file: Known) => Effect}
 */
export function effectOf(name, args, { text, problem }) {
  const hasCrlf = Boolean(text?.includes("\r\n"));
  const unknown = problem && `The file's present text cannot be shown: ${problem}`;
  if (name === "write_file") {
    const content = `${args.content}`;
    const effect = { ...change(text ?? "", content, !hasCrlf || content.includes("\r\n")), shows: ["content"] };
    if (text === undefined)
      return { ...effect, ...(unknown && { warning: `This replaces any file there. ${unknown}` }) };
    return { ...effect, ...(text === null && { note: "a new file" }) };
  }
  const [given, wanted, shows] = [`${args.old_string}`, `${args.new_string}`, ["old_string", "new_string"]];
  const part = { before: given, after: wanted, shows };
  if (text === undefined) return { ...part, ...(unknown && { warning: unknown }) };
  if (text === null) return { ...part, warning: "There is no such file, so this edit would fail." };
  const isExact = !hasCrlf || (given.includes("\r") && text.includes(given));
  const [searched, fresh] = isExact ? [text, wanted] : [plain(text), plain(wanted)];
  const old = searched.includes(given) ? given : plain(given);
  const first = old ? searched.indexOf(old) : -1;
  if (first < 0) return { ...part, warning: "The text to replace is not in the file, so this edit would fail." };
  if (args.replace_all !== true && searched.includes(old, first + 1)) {
    return { ...part, warning: "The text to replace is in the file more than once, so this edit would fail." };
  }
  const pieces = searched.split(old);
  // Replacing many short texts with a long one could take all the tab's memory.
  if (pieces.length * fresh.length > 2 ** 25) return { ...part, warning: "The result is too large to show." };
  return { ...change(text, pieces.join(fresh), isExact), shows };
}

/** The same for all the ways to write one path. @type {(path: string) => string} */
export const fileKey = (path) =>
  path
    .split("/")
    .filter((name) => name && name !== ".")
    .join("/");
