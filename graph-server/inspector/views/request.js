// A call that waits for approval: which tool, which file, and all that it would do.

import { effectOf, fileOf } from "../data/file-call.js";
import { isObject, pretty, textOf } from "../data/json.js";
import { h } from "../ui/dom.js";
import { number, visible } from "../ui/format.js";
import { textDiff } from "../ui/text-diff.js";
import { pathText } from "./file-changes.js";

/** The shortest come first, so that none is hidden below a long text. @type {(args: unknown) => [string, unknown][]} */
export const argumentsOf = (args) =>
  Object.entries(isObject(args) ? args : { args })
    .map(([key, value]) => ({ key, value, isLong: (JSON.stringify(value) ?? "").length > 200 }))
    .sort((a, b) => Number(a.isLong) - Number(b.isLong))
    .map(({ key, value }) => [key, value]);

/**
 * Every argument is in the `title` or the `body`, since this is what is being approved.
 * @param {unknown} name
 * @param {unknown} args
 * @param {import("../data/file-call.js").Known} file
 */
export function requestParts(name, args, file) {
  const path = fileOf(name, args);
  const effect = path !== undefined && isObject(args) ? effectOf(name, args, file) : undefined;
  const diff = effect && textDiff(effect.before, effect.after, effect.result !== undefined);
  const shown = effect ? ["file_path", ...effect.shows] : [];
  const rows = argumentsOf(args)
    .filter(([key]) => !shown.includes(key))
    .map(([key, value]) =>
      h(
        "div",
        "json-row",
        h("span", "json-key", visible(key)),
        h("div", "json", visible(textOf(value) ?? pretty(value))),
      ),
    );
  const counts = diff && (diff.added || diff.removed ? `+${number(diff.added)} −${number(diff.removed)}` : "no change");
  const title = [
    h("code", "call-name", visible(`${name}`)),
    path !== undefined && h("code", "request-path", pathText(path)),
    diff && h("span", "hint", [effect.note, counts].filter(Boolean).join(", ")),
  ];
  const body = [
    effect?.warning && h("p", "changed", visible(effect.warning)),
    rows.length > 0 && h("div", "json request-arguments", rows),
    diff?.element.hasChildNodes() && h("div", "request-diff", diff.element),
  ];
  return { title, body };
}
