// The thread list.

import { app, redraw } from "../data/app.js";
import { nameOf, outerOf } from "../data/ids.js";
import { query } from "../data/query.js";
import { link, place, route } from "../data/route.js";
import { comparisonOf } from "../data/what-if.js";
import { h, region } from "../ui/dom.js";
import { age, number, plural, time } from "../ui/format.js";
import { badge, button, empty, iconButton, problem, unready } from "../ui/parts.js";
import { switchTheme } from "../ui/theme.js";
import { openHelp } from "./help.js";
import { account, logo } from "./key.js";
import { openNewThread, startable } from "./welcome.js";

const PAGE = 50;
const STATUSES = ["running", "paused", "waiting", "done", "failed", "cancelled", "abandoned", "empty"];

/** In a narrow window the list is a drawer. @param {boolean} [isOpen] */
export const showThreads = (isOpen) => document.body.classList.toggle("threads-open", isOpen);

/** @returns {View} */
export function sidebar() {
  const ask = query("threads");
  let offset = 0;
  const turnTo = (/** @type {number} */ next) => {
    offset = next;
    list.scrollTop = 0;
    redraw();
  };
  const oninput = () => turnTo(0);
  const search = h("input", {
    type: "search",
    id: "search",
    placeholder: "Search",
    "aria-label": "Search threads",
    oninput,
  });
  const status = h(
    "select",
    { "aria-label": "Status", oninput },
    h("option", {}, "all"),
    STATUSES.map((name) => h("option", {}, name)),
  );
  const [mode, list, count] = [h("span"), h("div", "thread-list"), h("div", "pager")];
  const [drawMode, drawList, drawCount] = [region(mode), region(list), region(count)];
  const damage = h("div");
  const drawDamage = region(damage);
  const user = h("div");
  const drawUser = region(user);
  const element = h(
    "nav",
    { class: "sidebar", "aria-label": "Threads" },
    h("header", {}, h("a", { class: "brand", href: "#" }, logo(), "Deepgraph"), mode),
    h("div", "filters", search, status),
    damage,
    list,
    user,
    h(
      "footer",
      {},
      count,
      iconButton("theme", "Switch theme", switchTheme),
      iconButton("keys", "Keyboard shortcuts", openHelp),
    ),
  );
  addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("main, .thread-item, .thread-match") && !target.closest(".menu"))
      showThreads(false);
  });

  function update() {
    const filter = { text: search.value.trim(), status: status.value === "all" ? "" : status.value };
    const answer = ask({ ...filter, offset, limit: PAGE }, app.listVersion);
    const { threads, total = 0, damaged = [] } = answer.value ?? {};
    if (threads?.length === 0 && offset > 0) turnTo(0);
    drawMode([app.info], () =>
      startable().length ? iconButton("plus", "New thread", openNewThread) : badge("empty", "read-only"),
    );
    drawUser([app.info], account);
    drawDamage([JSON.stringify(damaged)], () => {
      const lines = damaged.map(({ thread, problem }) => `\n${thread}: ${problem}`);
      return lines.length > 0 && problem(h("strong", {}, `${plural(lines.length, "thread")} cannot be read`), lines);
    });
    drawList([answer, route.thread, Math.floor(Date.now() / 60_000)], () => {
      if (!threads) return unready(answer);
      if (threads.length)
        return threads.flatMap((thread) => [item(thread), thread.excerpt && match(thread.id, thread.excerpt)]);
      return filter.text || filter.status
        ? empty("No thread matches", "A search covers the words of all messages, graphs and metadata, and ids.")
        : empty("No threads yet", "They appear here as they start.");
    });
    const isSearching = filter.text !== "" && answer.params?.text !== filter.text;
    drawCount([offset, total, isSearching], () => {
      if (isSearching) return "Searching…";
      if (total <= PAGE) return plural(total, "thread");
      const older = button("›", () => turnTo(offset + PAGE), "quiet square");
      const newer = button("‹", () => turnTo(offset - PAGE), "quiet square");
      Object.assign(newer, { disabled: offset === 0, ariaLabel: "Newer threads" });
      Object.assign(older, { disabled: offset + PAGE >= total, ariaLabel: "Older threads" });
      return [newer, `${number(offset + 1)}–${number(Math.min(total, offset + PAGE))} of ${number(total)}`, older];
    });
  }
  return { element, update };
}

/** It leads to the step that saved the message. @type {(thread: string, excerpt: Excerpt) => HTMLElement} */
function match(thread, { checkpoint, role, parts }) {
  const graph = outerOf(checkpoint);
  return h(
    "a",
    {
      class: "thread-match",
      href: link({ ...place(thread, graph), at: checkpoint, match: checkpoint }),
      title: "Go to this message",
    },
    h("b", {}, graph ? `${role} in ${nameOf(graph)}: ` : `${role}: `),
    parts.map(([text, isMatch]) => (isMatch ? h("mark", {}, text) : text)),
  );
}

/** @param {Routes["threads"]["threads"][number]} thread */
function item(thread) {
  const batch = comparisonOf(thread)?.batch;
  const origin = batch ? `what-if ${batch}` : `${thread.metadata?.graph_id ?? thread.graph}`;
  return h(
    "a",
    {
      class: "thread-item",
      href: link(place(thread.id)),
      "aria-current": thread.id === route.thread && "page",
      title: thread.id,
    },
    h("span", "thread-title", thread.title ?? thread.id),
    h("time", { title: time(thread.updated_ms) }, age(thread.updated_ms)),
    h("span", "thread-facts", badge(thread.status), h("span", {}, origin)),
  );
}
