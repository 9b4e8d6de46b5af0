// The lines in which two texts differ, with a few around them. Hidden characters are spelt out.

import { diffArrays } from "../vendor/jsdiff/diff/array.js";
import { h } from "./dom.js";
import { number, plural, visible } from "./format.js";
import { button } from "./parts.js";

/** @typedef {{sign: "+" | "−" | " ", text: string, place: number}} Line */

const [CONTEXT, LINES_AT_ONCE] = [3, 1000];
/** Finding more changes than this would hold up the page, so the texts are then shown one after the other. */
const MOST_CHANGES = 1000;

/** @type {(text: string) => string[]} */
const linesOf = (text) => text.match(/[^\n]*\n|[^\n]+/g) ?? [];

/**
 * @param {string} before
 * @param {string} after
 * @param {boolean} isWhole Whether they are whole files, whose lines have numbers.
 */
export function textDiff(before, after, isWhole) {
  const [old, fresh] = [linesOf(before), linesOf(after)];
  const runs = diffArrays(old, fresh, { maxEditLength: MOST_CHANGES }) ?? [
    { value: fresh, added: true, removed: false },
    { value: old, added: false, removed: true },
  ];
  const endingDiffers = Boolean(before && after) && before.endsWith("\n") !== after.endsWith("\n");

  /** @param {Line} line */
  const lineView = ({ sign, text, place }) =>
    h(
      sign === "+" ? "ins" : sign === "−" ? "del" : "div",
      {},
      isWhole && h("span", "line-number", place),
      h("span", "sign", sign),
      h(
        "div",
        "json",
        visible(text.replace(/\n$/, "")),
        endingDiffers && !text.endsWith("\n") && h("span", "hint", "  (no line break)"),
      ),
    );

  /** A button that gives way to the rows. @type {(label: string, rows: () => (Line | HTMLElement)[]) => HTMLElement} */
  const folded = (label, rows) => {
    /** @type {HTMLElement} */
    const element = h(
      "div",
      "folded-lines",
      button(label, () => element.replaceWith(...viewsOf(rows())), "link"),
    );
    return element;
  };

  /** @type {(rows: (Line | HTMLElement)[]) => HTMLElement[]} */
  const viewsOf = (rows) => [
    ...rows.slice(0, LINES_AT_ONCE).map((row) => (row instanceof HTMLElement ? row : lineView(row))),
    ...(rows.length > LINES_AT_ONCE
      ? [
          folded(`Show more of the remaining ${number(rows.length - LINES_AT_ONCE)} lines`, () =>
            rows.slice(LINES_AT_ONCE),
          ),
        ]
      : []),
  ];

  let [added, removed, kept] = [0, 0, 0];
  const rows = runs.flatMap((run, index) => {
    /** @type {Line[]} */
    const lines = run.value.map((text) => {
      if (run.added) return { sign: "+", text, place: kept + ++added };
      return run.removed ? { sign: "−", text, place: kept + ++removed } : { sign: " ", text, place: added + ++kept };
    });
    const [start, end] = [index === 0 ? 0 : CONTEXT, lines.length - (index === runs.length - 1 ? 0 : CONTEXT)];
    if (run.added || run.removed || !isWhole || end - start < CONTEXT) return lines;
    const same = folded(`${plural(end - start, "unchanged line")}`, () => lines.slice(start, end));
    return [...lines.slice(0, start), same, ...lines.slice(end)];
  });
  return { element: h("div", "change patch", viewsOf(rows)), added, removed };
}
