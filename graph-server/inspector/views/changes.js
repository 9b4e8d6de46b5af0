// What differs between the step on show and its parent, or any checkpoint that was pinned.

import { nameOf, outerOf, START } from "../data/ids.js";
import { isObject } from "../data/json.js";
import { Merges } from "../data/merges.js";
import { FILES, MESSAGES, toMessage, WORKSPACE } from "../data/messages.js";
import { query } from "../data/query.js";
import { go, link, place, route } from "../data/route.js";
import { h, region } from "../ui/dom.js";
import { cause, number, plural, visible, withoutData } from "../ui/format.js";
import { button, empty, fold, longText, unready } from "../ui/parts.js";
import { fileChanges } from "./file-changes.js";

/** Says who made a change, with a link to that step. `path` is the file that it is in. @typedef {(author: Author, change: Change, path?: string) => HTMLElement} Credit */

const MOST_INSIDE = 300;
const PASSES_FOR_JSON = /^(|true|false|null|-?\d[\d.eE+-]*|".{0,78}"|\[.{0,78}]|\{.{0,78}})$/;
const UNCERTAIN = "by one of several steps that wrote such a line";
const ALIKE = "They differ only in a file's data, or in how a number is written, such as 1 and 1.0.";

/** @type {(watch: import("../data/watch.js").Watch) => View} */
export function changes(watch) {
  const [bar, list] = [h("div", "lead toolbar"), h("div")];
  const [drawBar, drawList, ask] = [region(bar), region(list), query("diff")];
  const [onDisk, merges] = [fileChanges(), new Merges()];
  const stepOf = (/** @type {string} */ id) => {
    const checkpoint = watch.tree.get(id);
    return checkpoint ? `step ${checkpoint.step} (${cause(checkpoint)})` : `checkpoint ${id}`;
  };

  function update() {
    const state = watch.state();
    const to = state.value?.checkpoint;
    const from = route.from || to?.parent;
    drawBar([to?.id, from, route.from, watch.tree], () => [
      to && h("span", {}, from && [`From ${stepOf(from)} to `], h("strong", {}, stepOf(to.id))),
      route.from
        ? button("Compare with the parent", () => go({ from: "" }))
        : to && button("Compare from here", () => go({ from: to.id })),
    ]);
    const answer = to && from ? ask({ thread: watch.thread, from, to: to.id }, watch.past) : undefined;
    onDisk.update(to && from && watch.hasSnapshot ? { thread: watch.thread, from, to: to.id } : undefined, watch.past);
    // Older steps come into the history later, and only then are their numbers known.
    const numbered = watch.tree.get(to?.id ?? null) && (route.from ? watch.tree.checkpoints.at(-1)?.id : true);
    const ofFiles = answer?.value?.find(({ kind }) => kind === FILES)?.changes;
    const isCredited = !ofFiles || merges.read(watch, ofFiles);
    const calls = ofFiles && watch.calls.edition(watch);
    drawList([answer, state.error, !to, from === to?.id, numbered, isCredited, calls], () => {
      if (!to) return unready(state);
      if (!answer) return empty("This is the first checkpoint", "There is nothing before it to compare with.");
      if (!answer.value) return unready(answer);
      if (!isCredited) return unready({});
      if (from === to.id) return empty("Pinned", "Choose another checkpoint in the history, on any branch.");
      // The name of a snapshot says nothing that its files do not.
      const channels = answer.value.filter(({ kind }) => kind !== WORKSPACE);
      if (channels.length === 0) return empty("No channel changed");
      const credit = crediting(watch, channels, merges);
      return channels
        .toSorted((a, b) => Number(watch.isPrivate(a.channel)) - Number(watch.isPrivate(b.channel)))
        .map((diff, index) => channelView(diff, credit, index === 0 || !watch.isPrivate(diff.channel)));
    });
  }
  return { element: h("div", "scroll padded", bar, onDisk.element, list), update };
}

/** @type {(diff: Routes["diff"][number], credit: Credit, isOpen: boolean) => HTMLElement} */
function channelView({ channel, kind, changes, total }, credit, isOpen) {
  const summary = [h("code", "card-title", channel), h("span", "hint", plural(total, "change"))];
  const content = () => [
    ...changes.map((change, index) => {
      const path = kind === FILES && change.at !== "whole" ? change.at.key : undefined;
      return changeView(change, (author, part) => credit(author, part, path), kind === MESSAGES, changes[index - 1]);
    }),
    total > changes.length &&
      h("p", "hint", `${number(total - changes.length)} more are left out. Compare nearer steps.`),
  ];
  return fold("card", summary, content, { isOpen });
}

/** @type {(watch: import("../data/watch.js").Watch, channels: Routes["diff"], merges: Merges) => Credit} */
function crediting(watch, channels, merges) {
  const results = channels.flatMap(({ kind, changes }) => (kind === MESSAGES ? changes : []));
  const isOfEditedCall = (/** @type {Change} */ { after }) =>
    isObject(after) && toMessage(after).instead?.kind === "edited";
  const ranEdits = new Set(results.filter(isOfEditedCall).flatMap(({ by }) => by?.task ?? []));
  const opens = (/** @type {string | undefined} */ graph) =>
    graph ? h("a", { href: link(place(watch.thread, graph)) }, nameOf(graph)) : "a sub-agent";
  return (author, change, path) => {
    const { thread, checkpoint, source, task, node, undone } = author;
    const mergedFrom = (path ? merges.callsBehind(author, path, change) : []).map((call) =>
      opens(undone ? undefined : watch.calls.lastBefore(call, checkpoint)),
    );
    // A graph's id has more than its task and its name if that task made several calls.
    const ran =
      path && thread === watch.thread && watch.children().find((graph) => graph.replace(/:[^:/]*$/, "") === task);
    const who = node === START ? "the input" : (node ?? (source === "loop" ? "its expiry" : "an edit"));
    const step = thread === watch.thread ? watch.tree.get(checkpoint)?.step : undefined;
    const href = link({ ...place(thread, outerOf(checkpoint)), at: checkpoint, tab: "changes" });
    return h(
      "span",
      "hint author",
      undone ? "without the change by " : "by ",
      mergedFrom.length ? [...mergedFrom.flatMap((it, index) => (index ? [" and ", it] : it)), ", merged"] : who,
      " in ",
      h("a", { href }, step === undefined ? `checkpoint ${checkpoint}` : `step ${step}`),
      ran && [", which ran ", opens(ran)],
      ranEdits.has(task ?? "") && ", with a call that a person edited",
    );
  };
}

/**
 * @param {Change} change
 * @param {Credit} credit
 * @param {boolean} isMessage
 * @param {Change} [above] The part before it, whose author is not named again for a further line.
 * @returns {HTMLElement}
 */
function changeView(change, credit, isMessage, above) {
  const { at, by, earlier = [], inside } = change;
  const line = at === "whole" ? undefined : at.line;
  const where = at === "whole" || line ? "" : (at.key ?? `item ${at.item}`);
  // Its parts name their own authors, if several steps made them.
  const isShared = inside?.every((part) => part.by);
  // One step can merge the lines of several sub-agents.
  const isAsAbove =
    by && above?.by && by.task === above.by.task && credit(by, change).isEqualNode(credit(above.by, above));
  const authors =
    isShared || (line && isAsAbove) ? [] : [...earlier, by].flatMap((it) => (it ? credit(it, change) : []));
  const isUncertain = line && !by && above?.by;
  const texts = inside ? {} : spellBoth(change, Boolean(line), isMessage);
  /** @type {(side: "before" | "after") => HTMLElement | false} */
  const side = (side) =>
    texts[side] !== undefined &&
    h(
      side === "before" ? "del" : "ins",
      {},
      h("span", "sign", side === "before" ? "−" : "+", line && ` ${line}`),
      longText(texts[side], "json"),
    );
  const within = inside && [
    ...inside.slice(0, MOST_INSIDE).map((part, index) => changeView(part, credit, false, inside[index - 1])),
    inside.length > MOST_INSIDE && h("p", "hint", `${number(inside.length - MOST_INSIDE)} more are left out.`),
  ];
  const heading = [where && h("code", {}, visible(where)), ...authors, isUncertain && h("span", "hint", UNCERTAIN)];
  const hasHeading = heading.some(Boolean);
  return h(
    "div",
    line && !hasHeading ? "change line" : "change",
    hasHeading && h("div", "change-place", heading),
    within ?? [side("before"), side("after"), texts.before === texts.after && h("p", "hint", ALIKE)],
  );
}

/** Two sides that would look alike are spelt as JSON, with every character that is not plain ASCII escaped. @type {(change: Change, isLine: boolean, isMessage: boolean) => {before?: string, after?: string}} */
function spellBoth(change, isLine, isMessage) {
  const { before, after } = change;
  /** @type {(spell: (value: unknown) => string) => {before?: string, after?: string}} */
  const both = (spell) => ({
    ...("before" in change && { before: spell(before) }),
    ...("after" in change && { after: spell(after) }),
  });
  const isRetyped = "before" in change && "after" in change && typeof before !== typeof after;
  const plain = both((value) =>
    isLine ? visible(`${value}`.replace(/\r$/, "")) || '""' : spell(value, isRetyped, isMessage),
  );
  const look = (/** @type {string | undefined} */ text) => text?.normalize("NFKC").replace(/\s+/g, " ").trim();
  if (look(plain.before) !== look(plain.after)) return plain;
  const escaped = (/** @type {string} */ unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return both((value) => JSON.stringify(value, withoutData).replace(/[^ -~]/g, escaped));
}

/** A text has quotes only where it could pass for another kind of value. @type {(value: unknown, needsQuotes: boolean, isMessage: boolean) => string} */
function spell(value, needsQuotes, isMessage) {
  if (typeof value === "string" && !needsQuotes && !PASSES_FOR_JSON.test(value.trim())) {
    return visible(`${withoutData("", value)}`.replaceAll("\r\n", "\n"));
  }
  if (isMessage && isObject(value)) {
    const { role, text, calls } = toMessage(value);
    return [`${role}: ${text}`, ...calls.map(({ name, args }) => `→ ${name} ${JSON.stringify(args)}`)].join("\n");
  }
  const flat = JSON.stringify(value, withoutData);
  return visible(flat.length <= 80 ? flat : JSON.stringify(value, withoutData, 2));
}
