import { cancel, run } from "../data/actions.js";
import { app } from "../data/app.js";
import { nameOf, outerOf, pathOf } from "../data/ids.js";
import { outboxOf } from "../data/outbox.js";
import { backTo, link, place } from "../data/route.js";
import { decisive } from "../ui/decisive.js";
import { h, region } from "../ui/dom.js";
import { duration, number, plural } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { attempt, badge, button, iconButton } from "../ui/parts.js";
import { openFork } from "./fork.js";
import { openRewindToSelected } from "./rewind.js";
import { showThreads } from "./sidebar.js";

/** Which thread this is, and where it stands. @type {(watch: import("../data/watch.js").Watch) => View} */
export function header(watch) {
  const [title, facts, actions, errors] = [h("h1"), h("div", "facts"), h("div", "buttons"), h("div", "header-errors")];
  const status = h("span", { role: "status" });
  const [drawTitle, drawStatus, drawFacts, drawActions] = [
    region(title),
    region(status),
    region(facts),
    region(actions),
  ];
  const menu = iconButton("menu", "Threads", () => showThreads(), "menu");
  const element = h(
    "header",
    "header",
    menu,
    h("div", "heading", h("div", "title", title, status), facts),
    actions,
    errors,
  );

  function crumbs() {
    const path = ["", ...pathOf(watch.graph)];
    return path.flatMap(
      /** @returns {Element[]} */ (graph) => {
        const name = graph ? nameOf(graph) : (watch.title ?? watch.thread);
        if (graph === watch.graph) return [h("span", {}, name)];
        return [h("a", { href: link(backTo(watch.thread, graph)) }, name), icon("right")];
      },
    );
  }

  function stop() {
    outboxOf(watch.thread).recall("the run was cancelled");
    return cancel(watch);
  }

  function update() {
    const { record, served } = watch;
    // The totals are the whole thread's, which would mislead under a sub-agent's name.
    const runs = watch.graph ? undefined : watch.runs();
    drawTitle([watch.title], crumbs);
    drawStatus([record?.status], () => record && badge(record.status));
    drawFacts([record, runs], () => {
      if (!record) return undefined;
      const [origin, at] = record.forked_from ?? [];
      const source = origin && at && link({ ...place(origin, outerOf(at)), at });
      const owner = record.metadata?.deepgraph_owner;
      const tokens = runs?.usage.total_tokens;
      return [
        h("span", {}, served ?? record.graph),
        typeof owner === "string" && owner !== app.info?.caller?.id ? h("span", {}, `owned by ${owner}`) : undefined,
        h("code", "thread-id", record.id),
        runs?.total
          ? h("span", {}, plural(runs.total, "run"), runs.working_ms > 0 && ` in ${duration(runs.working_ms)}`)
          : undefined,
        tokens ? h("span", {}, `${number(tokens)} tokens`) : undefined,
        source && h("span", {}, h("a", { href: source }, `forked from ${origin}`)),
      ];
    });
    const isRunning = record?.status === "running" || watch.live.queued.size > 0;
    const head = watch.state();
    const isAsking = record?.status === "paused" && (head.params?.at || head.value?.interrupts.length !== 0);
    const canResume =
      !isRunning && !isAsking && !watch.graph && !["done", "empty", "waiting"].includes(record?.status ?? "empty");
    const queued = record?.status === "running" ? watch.live.queued.size : 0;
    drawActions([served, isRunning, queued, canResume, watch.canFork, watch.canRewind], () => {
      if (!served) return undefined;
      const ends = queued ? `Cancel, with ${plural(queued, "queued run")}` : "Cancel";
      return [
        isRunning && decisive([icon("stop"), ends], () => attempt(errors, stop), "danger"),
        canResume && decisive([icon("play"), "Resume"], () => attempt(errors, () => run(watch, {})), "primary"),
        !isRunning && watch.canRewind && button([icon("rewind"), "Rewind…"], () => openRewindToSelected(watch)),
        !isRunning && watch.canFork && button([icon("fork"), "Fork"], () => openFork(watch)),
      ];
    });
  }
  return { element, update };
}
