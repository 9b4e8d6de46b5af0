// The sub-agents and subgraphs that this graph ran, at all depths.

import { redraw } from "../data/app.js";
import { nameOf, outerOf, pathOf } from "../data/ids.js";
import { link, place } from "../data/route.js";
import { totals } from "../data/timing.js";
import { h, region } from "../ui/dom.js";
import { duration, number, plural } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { badge, button, empty } from "../ui/parts.js";

const PAGE = 30;

/** @type {(watch: import("../data/watch.js").Watch) => View} */
export function nested(watch) {
  const element = h("div", "scroll padded");
  const draw = region(element);
  let limit = PAGE;
  const showMore = () => {
    limit += PAGE;
    redraw();
  };

  /** Whether the step that ran it is the one under way. @param {string} graph */
  const isCurrent = (graph) => watch.tree.opening(pathOf(graph)[pathOf(watch.graph).length] ?? "")?.id === watch.newest;

  /** @type {(graph: string, summary: Routes["nested"] | undefined) => HTMLElement} */
  function item(graph, summary) {
    const opening = outerOf(graph) === watch.graph ? watch.tree.opening(graph) : undefined;
    const unfinished = isCurrent(graph) ? badge(watch.record?.status ?? "paused") : badge("abandoned", "unfinished");
    const { worked, waited } = totals(summary?.periods ?? []);
    const { all, of } = watch.branches();
    const facts = summary && [
      opening && `in step ${opening.step + 1}`,
      all.length > 1 && opening && `on “${of.get(opening.id)?.name}”`,
      plural(summary.newest.step + 1, "step"),
      summary.periods.length > 0 && `worked ${duration(worked)}`,
      waited > 0 && `waited ${duration(waited)}`,
    ];
    const row = h(
      "a",
      { class: "card nested-item", href: link(place(watch.thread, graph)) },
      h(
        "div",
        "nested-name",
        icon("nested"),
        h("strong", {}, nameOf(graph)),
        summary && (summary.newest.next.length ? unfinished : badge("done")),
      ),
      summary?.title && h("p", {}, summary.title),
      h("span", "hint", facts?.filter(Boolean).join(" · ")),
    );
    row.style.marginLeft = `${Math.min(6, pathOf(graph).length - pathOf(watch.graph).length - 1) * 24}px`;
    return row;
  }

  function update() {
    const inside = Map.groupBy(watch.nested, outerOf);
    /** @type {(graph: string) => string[]} */
    const below = (graph) => (inside.get(graph) ?? []).toReversed().flatMap((child) => [child, ...below(child)]);
    const all = below(watch.graph);
    const shown = all.slice(0, limit);
    const summaries = shown.map((graph) => watch.summary(graph));
    draw([watch.version, watch.tree, ...summaries], () => [
      ...shown.map((graph, index) => item(graph, summaries[index])),
      all.length > limit && button(`Show older (${number(all.length - limit)} left)`, showMore),
      all.length === 0 && empty("No nested graphs", "Sub-agents and subgraphs appear here as they start."),
    ]);
  }
  return { element, update };
}
