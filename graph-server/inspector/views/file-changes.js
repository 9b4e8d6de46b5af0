// What differs in the files on disk between two checkpoints. A file's diff is read when it is unfolded.

import { redraw } from "../data/app.js";
import { read, reasonOf } from "../data/http.js";
import { query } from "../data/query.js";
import { fill, h, region } from "../ui/dom.js";
import { number, visible } from "../ui/format.js";
import { button, fold, longText, problem, unready } from "../ui/parts.js";

/** @typedef {{thread: string, from_thread?: string, from: string, to: string}} Between */
/** @typedef {import("../ui/dom.js").Child} Child */

const [UNFOLDED_FILES, LINES_AT_ONCE, FEW_FILES] = [5, 1000, 10];

/** @type {Record<string, string>} */
const WITHOUT_LINES = {
  binary: "This file is not text.",
  too_large: "This file is too large to compare.",
  not_scanned: "The snapshots do not have its content.",
};

/** @returns {{element: HTMLElement, update(between: Between | undefined, version: unknown): void}} */
export function fileChanges() {
  const filter = h("input", {
    type: "search",
    placeholder: "Filter by path",
    "aria-label": "Filter changed files",
    oninput: redraw,
  });
  const [count, list] = [h("span", "count"), h("div")];
  const element = h("section", "on-disk", h("h2", "section-title", "Files on disk", count), filter, list);
  const [drawList, ask] = [region(list), query("file-changes")];

  /** @type {(between: Between | undefined, version: unknown) => void} */
  function update(between, version) {
    const answer = between ? ask({ ...between, path: filter.value }, version) : {};
    element.hidden = !answer.error && !answer.value?.total;
    filter.hidden = (answer.value?.total ?? 0) < FEW_FILES && !filter.value;
    if (element.hidden) return;
    drawList([answer], () => {
      fill(count, answer.value && number(answer.value.total));
      if (!answer.value) return unready(answer);
      const { changes, matching } = answer.value;
      // The answer may still be that for the step before.
      const shown = /** @type {Between} */ (answer.params);
      const more = matching - changes.length;
      return [
        ...changes.map((change, index) =>
          isFolderOnly(change) || change.kind === "mode_changed"
            ? h("div", "card brief", changeLabel(change))
            : fileFold(shown, change.path, changeLabel(change), index < UNFOLDED_FILES),
        ),
        matching === 0 && h("p", "hint", "No file matches."),
        more > 0 && h("p", "hint", `${number(more)} more. Filter to find them.`),
      ];
    });
  }
  return { element, update };
}

/** @type {(change: FileChange) => boolean} */
const isFolderOnly = ({ before, after }) =>
  [before, after].every((version) => version?.type === "folder" || version?.type === "absent");

/** @type {(change: FileChange, verb?: string) => HTMLElement[]} */
export function changeLabel(change, verb = change.kind.replaceAll("_", " ")) {
  const { path, before, after, is_outside, is_partly_outside } = change;
  const modes = [before?.mode, after?.mode].map((mode) => mode?.toString(8));
  const facts = [
    verb,
    modes.every(Boolean) && modes[0] !== modes[1] && modes.join(" → "),
    after?.type === "link" && `a link to ${visible(after.target ?? "")}`,
    is_outside && "not by the agent",
    is_partly_outside && "in part not by the agent",
  ];
  const name = pathText(path) + (isFolderOnly(change) ? "/" : "");
  return [h("code", { class: "card-title", title: name }, name), h("span", "hint", facts.filter(Boolean).join(", "))];
}

/** A line break in a name would pass for a second name. @type {(path: string) => string} */
export const pathText = (path) => visible(path).replaceAll("\n", "\\n");

/** @type {(between: Between, path: string, summary?: HTMLElement[], isOpen?: boolean) => HTMLElement} */
export function fileFold(between, path, summary = [h("code", "card-title", pathText(path))], isOpen = false) {
  const content = () => {
    const holder = h("div", {}, unready({}));
    read("file-diff", { ...between, path }).then(
      (diff) => fill(holder, diffView(diff)),
      (error) => fill(holder, problem(reasonOf(error))),
    );
    return holder;
  };
  return fold("card file-change", summary, content, { isOpen });
}

/** @type {(diff: Routes["file-diff"]) => Child} */
function diffView({ type, unified, is_cut }) {
  if (unified === undefined) return h("p", "hint", WITHOUT_LINES[type] ?? "No line differs.");
  const lines = unified.replace(/\n$/, "").split("\n");
  // The lines before the first hunk only name the file.
  const firstHunk = lines.findIndex((line) => line.startsWith("@@"));
  const element = h("div", "change patch");
  const showFrom = (/** @type {number} */ start) => {
    const next = start + LINES_AT_ONCE;
    const more = button(
      `Show more of the remaining ${number(lines.length - next)} lines`,
      () => {
        more.remove();
        showFrom(next);
      },
      "link",
    );
    element.append(...lines.slice(start, next).map(lineView), ...(next < lines.length ? [more] : []));
  };
  showFrom(Math.max(0, firstHunk));
  return [element, is_cut && h("p", "hint", "The rest of this diff is left out.")];
}

/** @param {string} line */
function lineView(line) {
  const [sign, text] = [line.charAt(0), longText(visible(line.slice(1).replace(/\r$/, "")), "json")];
  if (sign === "+") return h("ins", {}, h("span", "sign", "+"), text);
  if (sign === "-") return h("del", {}, h("span", "sign", "−"), text);
  return sign === "@" || sign === "\\"
    ? h("div", "json hint", visible(line))
    : h("div", {}, h("span", "sign", "\u00a0"), text);
}
