// The graph, with the nodes of the step on show lit.

import { END, START, taskOf } from "../data/ids.js";
import { link, place as placeOf, route } from "../data/route.js";
import { h, region, svg } from "../ui/dom.js";
import { nodes, plural, tally } from "../ui/format.js";
import { empty } from "../ui/parts.js";
import { place } from "./graph-layout.js";

/** @typedef {import("../data/watch.js").Watch} Watch */

/** Laying out more would freeze the page. */
const [MOST_NODES, MOST_EDGES] = [300, 900];

/** @type {(watch: Watch) => View} */
export function graph(watch) {
  const [canvas, legend] = [h("div", "canvas"), h("div", "legend")];
  const element = h("section", "graph", h("h2", "section-title", "Graph"), canvas, legend);
  const [draw, drawLegend] = [region(canvas), region(legend)];
  /** @type {WeakMap<Outline, ReturnType<typeof place>>} */
  const placed = new WeakMap();

  function update() {
    const [outline, snapshot] = [watch.outline(), watch.state().value];
    const mood = moodOf(watch);
    draw([outline, snapshot, mood, watch.nested, watch.tree], () => {
      if (!outline) return undefined;
      if (outline.nodes.length > MOST_NODES || outline.edges.length > MOST_EDGES) {
        return empty(
          "Too large to draw",
          `${plural(outline.nodes.length, "node")}, ${plural(outline.edges.length, "edge")}`,
        );
      }
      const layout = placed.get(outline) ?? place(outline);
      placed.set(outline, layout);
      return drawing(layout, snapshot, mood, entrances(watch));
    });
    drawLegend([snapshot, mood], () => {
      const { next = [], checkpoint } = snapshot ?? {};
      /** @type {(state: string, label: string, tasks: string[]) => HTMLElement | false} */
      const entry = (state, label, tasks) =>
        tasks.length > 0 && h("span", { "data-state": state }, `${label}: ${nodes(tasks)}`);
      return [entry("ran", "ran", checkpoint?.ran ?? []), entry(mood, mood, next)];
    });
  }
  return { element, update };
}

/** What the next tasks are doing. @param {Watch} watch */
function moodOf({ record }) {
  if (route.at) return "next";
  return record?.status === "running" || record?.status === "failed" ? record.status : "waiting";
}

/** A link for each node to the nested graph that it ran last, up to the step on show. @param {Watch} watch */
function entrances(watch) {
  const children = watch.children();
  const lineage = children.length ? watch.tree.lineage(watch.selected) : new Set();
  return new Map(
    children.flatMap((child) => {
      const opening = watch.tree.opening(child);
      return opening && lineage.has(opening.id)
        ? [[opening.next[taskOf(child)], link(placeOf(watch.thread, child))]]
        : [];
    }),
  );
}

/**
 * @param {ReturnType<typeof place>} layout
 * @param {Snapshot | undefined} snapshot
 * @param {string} mood
 * @param {Map<string | undefined, string>} links
 */
function drawing(layout, snapshot, mood, links) {
  const ran = tally(snapshot?.checkpoint.source === "input" ? [] : (snapshot?.checkpoint.ran ?? []));
  const isOver = snapshot?.checkpoint.next.length === 0;
  const next = tally(isOver ? [END] : (snapshot?.next ?? []));
  const stateOf = (/** @type {string} */ name) => (next.has(name) ? (isOver ? "done" : mood) : ran.has(name) && "ran");

  const arrow = (/** @type {string} */ id) =>
    svg(
      "marker",
      {
        id,
        viewBox: "0 0 8 8",
        refX: 7.5,
        refY: 4,
        markerWidth: 7,
        markerHeight: 7,
        markerUnits: "userSpaceOnUse",
        orient: "auto",
      },
      svg("path", { d: "M0 .5L8 4 0 7.5z" }),
    );
  const edges = layout.edges.map(({ from, to, kind, path }) =>
    svg("path", {
      class: "edge",
      d: path,
      "data-kind": kind.toLowerCase(),
      "data-taken": ran.has(from) && next.has(to),
    }),
  );
  const boxes = layout.nodes.map(({ name, label, x, y, width, height }) => {
    const [isEnd, count, href] = [name === START || name === END, next.get(name) ?? 0, links.get(name)];
    const box = { x: -width / 2, y: -height / 2, width, height, rx: isEnd ? height / 2 : 8 };
    const node = svg(
      "g",
      {
        class: isEnd ? "node end" : "node",
        transform: `translate(${x} ${y})`,
        "data-node": name,
        "data-state": stateOf(name),
      },
      svg("title", {}, href ? `${name}: open its nested graph` : name),
      href && svg("rect", { ...box, x: box.x + 3, y: box.y + 3 }),
      svg("rect", box),
      svg("text", {}, label),
      count > 1 && svg("text", { class: "tasks", x: width / 2, y: -height / 2 - 7 }, `×${count}`),
    );
    return href ? svg("a", { href }, node) : node;
  });
  const { width, height } = layout;
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "The graph's nodes and edges" },
    svg("defs", {}, arrow("arrow"), arrow("arrow-taken")),
    edges,
    boxes,
  );
  picture.style.setProperty("--width", `${width}px`);
  return picture;
}
