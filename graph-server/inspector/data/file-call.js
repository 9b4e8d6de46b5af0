// What a call of `write_file` or `edit_file` would do to its file.

import { isObject } from "./json.js";

/**
 * A file's text, null if there is no such file, or else why that is not known.
 * @typedef {{text?: string | null, problem?: string}} Known
 * `shows` names the arguments that the two texts stand for. Without `isWhole` they are only a part of the file.
 * @typedef {{before: string, after: string, isWhole: boolean, shows: string[], note?: string, warning?: string}} Effect
 */

/** The file that a call changes, if it is a call that has a diff. @type {(name: unknown, args: unknown) => string | undefined} */
export function fileOf(name, args) {
  const needs = name === "write_file" ? ["content"] : name === "edit_file" ? ["old_string", "new_string"] : undefined;
  if (!needs || !isObject(args) || ![...needs, "file_path"].every((key) => typeof args[key] === "string")) return;
  return `${args.file_path}`;
}

/** For a call that has a `fileOf`. @type {(name: unknown, args: Fields, file: Known) => Effect} */
export function effectOf(name, args, { text, problem }) {
  // The tools keep a file's line endings, so those are no part of the change.
  const plain = (/** @type {unknown} */ part) =>
    text?.includes("\r\n") ? `${part}`.replaceAll("\r\n", "\n") : `${part}`;
  const before = plain(text ?? "");
  const unknown = problem && `The file's present text cannot be shown: ${problem}`;
  if (name === "write_file") {
    const effect = { before, after: plain(args.content), isWhole: true, shows: ["content"] };
    if (text === undefined)
      return { ...effect, ...(unknown && { warning: `This replaces any file there. ${unknown}` }) };
    return { ...effect, ...(text === null && { note: "a new file" }) };
  }
  const [old, fresh, shows] = [plain(args.old_string), plain(args.new_string), ["old_string", "new_string"]];
  const part = { before: old, after: fresh, isWhole: false, shows };
  if (text === undefined) return { ...part, ...(unknown && { warning: unknown }) };
  const first = old ? before.indexOf(old) : -1;
  if (text === null) return { ...part, warning: "There is no such file, so this edit would fail." };
  if (first < 0) return { ...part, warning: "The text to replace is not in the file, so this edit would fail." };
  if (args.replace_all !== true && before.includes(old, first + 1)) {
    return { ...part, warning: "The text to replace is in the file more than once, so this edit would fail." };
  }
  const pieces = before.split(old);
  // Replacing many short texts with a long one could take all the tab's memory.
  if (pieces.length * fresh.length > 2 ** 25) return { ...part, warning: "The result is too large to show." };
  return { before, after: pieces.join(fresh), isWhole: true, shows };
}
