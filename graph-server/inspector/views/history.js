// The checkpoint tree, newest first. Only the rows in sight exist.

import { redraw } from "../data/app.js";
import { nameOf } from "../data/ids.js";
import { go, route } from "../data/route.js";
import { h, keyed, region, svg } from "../ui/dom.js";
import { cause, duration, number, time } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { branchChooser } from "./branches.js";

/** @typedef {import("../data/watch.js").Watch} Watch */

const [ROW, LANE, MOST_LANES, SPARE_ROWS] = [30, 12, 6, 8];

/** Selects the checkpoint that is this many rows further down. @type {(watch: Watch, by: number) => void} */
export function step(watch, by) {
  const { checkpoints } = watch.tree;
  const row = Math.max(0, Math.min(checkpoints.length - 1, watch.tree.rowUpTo(watch.selected) + by));
  go({ at: row === 0 ? "" : (checkpoints[row]?.id ?? "") });
}

/** @type {Record<string, number>} */
const MOVES = { ArrowDown: 1, ArrowUp: -1, PageDown: 20, PageUp: -20, Home: -Infinity, End: Infinity };

/** @type {(watch: Watch) => View} */
export function history(watch) {
  const [count, rows] = [h("span", "count"), h("div", "checkpoints")];
  const list = h(
    "div",
    { class: "history-list", role: "listbox", "aria-label": "Checkpoints", tabindex: 0, onscroll: redraw },
    rows,
  );
  list.addEventListener("keydown", (event) => {
    const by = MOVES[event.key];
    if (!by) return;
    event.preventDefault();
    step(watch, by);
  });
  const chooser = branchChooser(watch);
  const element = h("section", "history", h("h2", "section-title", "History", count), chooser.element, list);
  const [drawCount, drawRows] = [region(count), keyed(rows)];
  let [revealed, top] = ["", ""];

  /** Keeps the same rows in sight as new ones arrive above, and brings a new selection into sight. */
  function scroll() {
    const { tree } = watch;
    rows.style.height = `${tree.rows.length * ROW}px`;
    if (top && top !== tree.checkpoints[0]?.id && (route.at || list.scrollTop > 0))
      list.scrollTop += tree.rowUpTo(top) * ROW;
    top = tree.checkpoints[0]?.id ?? "";
    if (revealed === route.at || !list.clientHeight) return;
    const row = tree.rowUpTo(watch.selected);
    if (row === tree.rows.length) return void watch.readOlder();
    revealed = route.at;
    list.scrollTop = Math.max(Math.min(list.scrollTop, (row - 1) * ROW), (row + 2) * ROW - list.clientHeight);
  }

  function update() {
    const { tree, selected, record } = watch;
    chooser.update();
    scroll();
    drawCount([tree], () => [number(tree.rows.length), watch.hasOlder && "+", record?.pruned && ", pruned"]);
    const first = Math.max(0, Math.floor(list.scrollTop / ROW) - SPARE_ROWS);
    const inSight = tree.rows.slice(first, first + Math.ceil(list.clientHeight / ROW) + 2 * SPARE_ROWS);
    if (first + inSight.length >= tree.rows.length) watch.readOlder();
    const inner = Map.groupBy(watch.children(), (graph) => tree.opening(graph)?.id);
    const names = Map.groupBy(Object.entries(record?.bookmarks ?? {}), ([, id]) => id);
    const [steps, named] = [watch.timing.steps(watch), watch.branches()];
    drawRows(
      inSight.map((row, offset) => {
        const { id, parent, source } = row.checkpoint;
        const [step, branch] = [steps.get(parent ?? ""), named.all.length > 1 ? named.of.get(id) : undefined];
        const isTip = branch?.tip.id === id;
        const facts = {
          index: first + offset,
          total: tree.rows.length,
          lanes: tree.lanes,
          took: step?.to?.id === id ? step.worked : undefined,
          branch: isTip ? branch.name : undefined,
          bookmarks: names.get(id)?.flatMap(([name]) => (isTip && name === branch.name ? [] : name)) ?? [],
          graphs: (source === "loop" && parent && inner.get(parent)?.map(nameOf)) || [],
          isSelected: id === selected,
        };
        return [JSON.stringify([row, facts]), () => checkpointRow(row, facts)];
      }),
    );
    list.setAttribute("aria-activedescendant", `checkpoint-${tree.rowUpTo(selected)}`);
  }
  return { element, update };
}

/**
 * @param {import("../data/tree.js").Row} row
 * @param {{index: number, total: number, lanes: number, took: number | undefined, bookmarks: string[],
 *   branch: string | undefined, graphs: string[], isSelected: boolean}} facts
 */
function checkpointRow(row, { index, total, lanes, took, bookmarks, branch, graphs, isSelected }) {
  const { checkpoint } = row;
  const element = h(
    "div",
    {
      class: "checkpoint",
      id: `checkpoint-${index}`,
      role: "option",
      "aria-selected": `${isSelected}`,
      "aria-posinset": index + 1,
      "aria-setsize": total,
      "data-source": checkpoint.source,
      "data-lane": row.lane,
      title: `Checkpoint ${checkpoint.id}, ${time(checkpoint.time_ms)}`,
      onclick: () => go({ at: index === 0 ? "" : checkpoint.id }),
    },
    branches(row, lanes),
    h("span", "checkpoint-step", checkpoint.step),
    h("span", "checkpoint-cause", cause(checkpoint)),
    branch && h("span", { class: "chip branch", title: `The end of ${branch}` }, icon("fork"), h("span", {}, branch)),
    bookmarks.map((name) => h("span", "chip bookmark", icon("bookmark"), h("span", {}, name))),
    graphs.length > 0 && h("span", "chip", icon("nested"), h("span", {}, graphs.length > 1 ? graphs.length : graphs)),
    h("span", "checkpoint-time", took ? duration(took) : ""),
  );
  element.style.top = `${index * ROW}px`;
  return element;
}

/** @type {(row: import("../data/tree.js").Row, lanes: number) => SVGElement} */
function branches({ checkpoint, lane, passing, joining }, lanes) {
  const x = (/** @type {number} */ lane) => (Math.min(lane, MOST_LANES - 1) + 0.5) * LANE;
  const style = (/** @type {number} */ lane) => `lane-${lane && 1 + ((lane - 1) % 3)}`;
  const line = (/** @type {number} */ lane, /** @type {string} */ d) => svg("path", { class: style(lane), d });
  const [here, middle] = [x(lane), ROW / 2];
  return svg(
    "svg",
    { class: "branches", width: Math.min(lanes, MOST_LANES) * LANE, height: ROW, "aria-hidden": "true" },
    passing.filter((other) => other < MOST_LANES).map((other) => line(other, `M${x(other)} 0V${ROW}`)),
    joining.map((other) => line(other, `M${x(other)} 0Q${x(other)} ${middle} ${here} ${middle}`)),
    checkpoint.parent && line(lane, `M${here} ${middle}V${ROW}`),
    svg("circle", { class: style(lane), cx: here, cy: middle, r: 3.5 }),
  );
}
