import { nameOf } from "../data/ids.js";
import { channelOf, MESSAGES, messagesIn, toMessage } from "../data/messages.js";
import { link, place, route } from "../data/route.js";
import { h, keyed, region } from "../ui/dom.js";
import { empty, unready } from "../ui/parts.js";
import { messageView } from "./message.js";
import { Pages } from "./pages.js";
import { streamedReplies } from "./streamed.js";

/** @typedef {import("../data/watch.js").Watch} Watch */

/** @type {(watch: Watch) => View} */
export function conversation(watch) {
  const [bar, saved, streamed] = [h("div", "conversation-bar"), h("div", "messages"), streamedReplies()];
  const element = h(
    "div",
    { class: "scroll conversation", tabindex: 0, "aria-label": "Conversation" },
    bar,
    saved,
    streamed.element,
  );
  const [drawBar, drawSaved] = [region(bar), keyed(saved)];
  const [pages, opened] = [new Pages(watch.thread), new Set()];
  let [sticksToEnd, shownStart, lastTop] = [true, 0, 0];
  /** @type {unknown[]} */
  let drawn = [];
  /** @type {Message[]} */
  let messages = [];
  element.addEventListener("scroll", () => {
    const { scrollHeight, scrollTop, clientHeight } = element;
    if (scrollHeight - scrollTop - clientHeight < 40) sticksToEnd = true;
    else if (scrollTop < lastTop) sticksToEnd = false;
    lastTop = scrollTop;
  });
  element.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("summary, .link")) sticksToEnd = false;
  });

  const followEnd = () => {
    if (sticksToEnd) element.scrollTop = element.scrollHeight;
  };
  new ResizeObserver(followEnd).observe(element);

  function update() {
    const answer = watch.state();
    const [snapshot, channel] = [answer.value, channelOf(answer.value, MESSAGES)];
    const page = snapshot && channel && pages.read(snapshot, channel);
    const status = route.at
      ? ""
      : watch.record?.status === "running"
        ? "running"
        : snapshot?.interrupts.length
          ? "waiting"
          : "";
    const inputs = [answer, page?.start, page?.isLast || page?.items, status, watch.calls.edition(watch), route.match];
    if (inputs.some((input, index) => input !== drawn[index])) {
      drawn = inputs;
      const pending = page?.isLast ? snapshot?.pending.filter(([, to]) => to === channel?.name) : [];
      messages = [...(page?.items ?? []), ...(pending ?? []).flatMap(([, , write]) => messagesIn(write))].map(
        toMessage,
      );
      if (status === "running" && messages.at(-1)?.role === "user") sticksToEnd = true;
      const turns = withLinks(watch, withResults(messages, status));
      // What a search found may be in a call's arguments or result.
      const found = page?.isLast && snapshot?.checkpoint.id === route.match && turns.at(-1)?.index;
      drawSaved(
        turns.map(({ index, message, calls }) => [
          JSON.stringify([(page?.start ?? 0) + index, message, calls, index === found]),
          () => messageView(message, calls, index === found ? new Set(calls.map(({ id }) => id)) : opened),
        ]),
      );
    }
    const drafts = route.at || !page?.isLast ? [] : watch.live.drafts(watch.graph, messages);
    streamed.update(drafts);
    drawBar([answer.error, !snapshot, page?.start, page?.total, messages.length + drafts.length === 0], () => {
      if (!snapshot) return unready(answer);
      return page && messages.length + drafts.length ? pages.bar(page, "Messages") : empty("No messages at this step");
    });
    if (page && page.start !== shownStart) {
      // An earlier page is read from its end, and a later one from its start.
      if (!page.isLast) element.scrollTop = page.start < shownStart && page.start > 0 ? element.scrollHeight : 0;
      sticksToEnd = page.isLast && (sticksToEnd || page.start - shownStart > 10);
      shownStart = page.start;
    }
    followEnd();
  }
  return { element, update };
}

/**
 * Gives each call the links to the graphs that it ran.
 * @param {Watch} watch
 * @param {ReturnType<typeof withResults>} turns
 */
function withLinks(watch, turns) {
  for (const { message, calls } of turns) {
    calls.forEach((call, index) => {
      const graphs = watch.calls.ranBy(watch, message, index);
      call.inner = graphs.map((graph) => ({ name: nameOf(graph), href: link(place(watch.thread, graph)) }));
    });
  }
  return turns;
}

/**
 * Puts each result with its call.
 * @param {Message[]} messages
 * @param {string} status What the last message's unanswered calls are doing.
 */
function withResults(messages, status) {
  /** @type {{index: number, message: Message, calls: import("./message.js").Call[]}[]} */
  const turns = [];
  messages.forEach((message, index) => {
    const asking = turns.findLast(({ calls }) => calls.length);
    const call = asking?.calls.find(({ id, result }) => id === message.answers && !result);
    if (call) call.result = message;
    else turns.push({ index, message, calls: message.calls.map((made) => ({ ...made })) });
  });
  for (const call of turns.at(-1)?.calls ?? []) call.status = status;
  return turns;
}
