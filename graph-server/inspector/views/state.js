// Every channel at the step on show.

import { read, reasonOf } from "../data/http.js";
import { nodeLabel } from "../data/ids.js";
import { isObject } from "../data/json.js";
import { FILES } from "../data/messages.js";
import { link } from "../data/route.js";
import { h, region } from "../ui/dom.js";
import { plural, size, time } from "../ui/format.js";
import { jsonTree, preview } from "../ui/json-tree.js";
import { fold, longText, unready } from "../ui/parts.js";
import { Pages } from "./pages.js";

const MOST_PENDING = 100;

/** @type {(watch: import("../data/watch.js").Watch) => View} */
export function state(watch) {
  const element = h("div", "scroll padded");
  const draw = region(element);
  /** @type {Map<string, Pages>} */
  const lists = new Map();
  /** @type {[Set<string>, Set<string>]} */
  const [opened, toggled] = [new Set(), new Set()];

  /** @type {(title: string, hint: string, content: () => import("../ui/dom.js").Child) => HTMLElement} */
  const card = (title, hint, content) =>
    fold("card", [h("code", "card-title", title), h("span", "hint", hint)], content, {
      isOpen: watch.isPrivate(title) === toggled.has(title),
      onToggle: () => toggled.delete(title) || toggled.add(title),
    });

  /** @type {(snapshot: Snapshot, channel: Channel) => {pages: Pages, page: ReturnType<Pages["read"]>}} */
  function paged(snapshot, channel) {
    const pages = lists.get(channel.name) ?? new Pages(watch.thread);
    lists.set(channel.name, pages);
    return { pages, page: pages.read(snapshot, channel) };
  }

  /**
   * A long text of a private map, which is read when it is opened.
   * @type {(snapshot: Snapshot, channel: string, key: string, bytes: number) => HTMLElement}
   */
  function omittedText({ checkpoint }, channel, key, bytes) {
    const path = JSON.stringify([channel, key]);
    const content = () => {
      const holder = h("div", {}, "Loading…");
      read("entry", { thread: watch.thread, at: checkpoint.id, channel, key }).then(
        ({ value }) => holder.replaceChildren(longText(`${value}`, "json")),
        (error) => holder.replaceChildren(reasonOf(error)),
      );
      return holder;
    };
    return fold("card", [h("code", "card-title", key), h("span", "hint", size(bytes))], content, {
      isOpen: opened.has(path),
      onToggle: () => opened.delete(path) || opened.add(path),
    });
  }

  /** @type {(snapshot: Snapshot, channel: Channel) => HTMLElement} */
  function channelCard(snapshot, channel) {
    const { name, kind, value } = channel;
    const reducer = watch.outline()?.channels.find((declared) => declared.name === name)?.reducer;
    const { pages, page } = paged(snapshot, channel);
    const hint = [reducer, kind, Array.isArray(value) && plural(page.total, "item")].filter(Boolean).join(" · ");
    const isShort =
      isObject(value) || Array.isArray(value) ? Object.keys(value).length === 0 : preview(value).length < 40;
    if (isShort) {
      return h("div", "card brief", h("code", "card-title", name), h("span", "hint", hint), jsonTree(value));
    }
    return card(name, hint, () => {
      if (kind === FILES && isObject(value)) {
        return h("a", { href: link({ tab: "files" }) }, plural(Object.keys(value).length, "file"));
      }
      if (isObject(value) && channel.omitted) {
        const { omitted } = channel;
        const short = Object.entries(value).filter(([key]) => !Object.hasOwn(omitted, key));
        return [
          short.length > 0 && jsonTree(Object.fromEntries(short), { opened, path: name }),
          ...Object.entries(omitted).map(([key, bytes]) => omittedText(snapshot, name, key, bytes)),
        ];
      }
      if (!Array.isArray(value)) return jsonTree(value, { opened, path: name });
      return [pages.bar(page, "Items"), jsonTree(page.items, { start: page.start, opened, path: name })];
    });
  }

  function update() {
    const answer = watch.state();
    const snapshot = answer.value;
    const pages = snapshot?.channels.map((channel) => channel.start > 0 && paged(snapshot, channel).page.items) ?? [];
    const metadata = watch.graph ? undefined : watch.record?.metadata;
    draw([answer, watch.outline(), JSON.stringify(metadata), ...pages], () => {
      if (!snapshot) return unready(answer);
      const { id, step, time_ms } = snapshot.checkpoint;
      const { own = [], inner = [] } = Object.groupBy(snapshot.channels, ({ name }) =>
        watch.isPrivate(name) ? "inner" : "own",
      );
      const pending = snapshot.pending.slice(0, MOST_PENDING);
      return [
        h("p", "lead", h("strong", {}, `Step ${step}`), ` · checkpoint ${id} · ${time(time_ms)}`),
        ...own.map((channel) => channelCard(snapshot, channel)),
        pending.length > 0 && h("h2", "section-title", "Pending writes", h("span", "count", snapshot.pending.length)),
        ...pending.map(([node, to, write]) =>
          card(`${nodeLabel(node)} → ${to}`, "not yet reduced", () => jsonTree(write)),
        ),
        ...snapshot.waiting_joins.map(({ target, missing }) =>
          h("p", "lead", `${target} waits for ${missing.join(", ")}.`),
        ),
        inner.length > 0 && h("h2", "section-title", "Private channels"),
        ...inner.map((channel) => channelCard(snapshot, channel)),
        metadata && h("h2", "section-title", "Thread"),
        metadata && card("metadata", "", () => jsonTree(metadata, { opened, path: "/metadata" })),
      ];
    });
  }
  return { element, update };
}
