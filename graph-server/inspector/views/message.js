// One message, with its tool calls and their results.

import { isObject, textOf } from "../data/json.js";
import { h } from "../ui/dom.js";
import { brief, inlineSize, number, plural, visible } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { jsonTree, preview } from "../ui/json-tree.js";
import { isInlinePicture, markdown } from "../ui/markdown.js";
import { badge, button, fold, longText } from "../ui/parts.js";

/** A reply is there to be read, so it is cut much later than other text. */
const LONG_REPLY = 200_000;

/**
 * A call with what has come of it: `status` stands in for a result, and `inner` has the nested graphs that it ran.
 * @typedef {ToolCall & {result?: Message | undefined, status?: string, inner?: {name: string, href: string}[]}} Call
 */

/**
 * @param {Message} message
 * @param {Call[]} calls
 * @param {Set<string>} opened The ids of the calls that are unfolded.
 */
export function messageView(message, calls, opened) {
  const { role, text, reasoning, flaw, model, tokens } = message;
  const facts = [model, tokens && `${number(tokens[0])} in, ${number(tokens[1])} out`].filter(Boolean).join(" · ");
  return h(
    "article",
    { class: "message", "data-role": role },
    h("header", {}, h("span", "role", role), message.name && h("span", "hint", message.name), h("span", "hint", facts)),
    reasoning &&
      fold("reasoning", ["Reasoning"], () => longText(reasoning, "prose"), { isOpen: !text && !calls.length }),
    text && (role === "assistant" ? reply(text) : longText(text, "prose")),
    message.images.map(image),
    message.attachments.map(attachment),
    flaw && badge("failed", `This reply is not whole: ${flaw}`),
    calls.map((call) => callView(call, opened)),
  );
}

/** @param {string} text */
function reply(text) {
  const element = markdown(text.slice(0, LONG_REPLY));
  const showAll = () => element.replaceWith(markdown(text));
  if (text.length > LONG_REPLY) element.append(button(`Show all ${number(text.length)} characters`, showAll, "link"));
  return element;
}

/** Only a picture that the message itself holds is shown, since an address would be a request. @param {string} url */
function image(url) {
  return isInlinePicture(url)
    ? h("img", { src: url, alt: "A picture in the message" })
    : h("div", "hint", `Picture: ${brief(url, 200)}`);
}

/** @param {Message["attachments"][number]} file */
function attachment({ name, mediaType, url }) {
  const facts = [name, mediaType, inlineSize(url) ?? url].flatMap((fact) => (fact ? brief(fact, 200) : []));
  return h("div", "hint", visible(`Attachment: ${facts.join(" · ")}`));
}

/** The arguments on one line: paths first, then the shortest. @param {unknown} args */
function gist(args) {
  const parts = Object.entries(isObject(args) ? args : { args }).map(([name, value]) =>
    brief(textOf(value) ?? `${name}: ${Array.isArray(value) ? plural(value.length, "item") : preview(value)}`, 160),
  );
  return parts
    .sort((a, b) => Number(!a.startsWith("/")) - Number(!b.startsWith("/")) || a.length - b.length)
    .join(" · ");
}

/** @type {(call: Call, opened: Set<string>) => HTMLElement} */
function callView({ id, name, args, result, status, inner }, opened) {
  const instead = result?.instead;
  const isEdited = instead?.kind === "edited";
  const ran = isEdited ? instead.call : { name, args };
  const tick = () => h("span", { class: "succeeded", role: "img", "aria-label": "finished" }, icon("check"));
  const outcome = [
    instead && badge("waiting", isEdited ? "edited" : "answered, not run"),
    result && (result.error ? badge("failed", result.error) : !instead && tick()),
    !result && status !== "" && badge(status ?? "no result"),
  ];
  const details = () => [
    ran && h("h3", {}, isEdited ? "Arguments, as edited" : "Arguments"),
    ran && jsonTree(ran.args),
    isEdited && h("h3", {}, `The model's call of ${name}, which did not run`),
    isEdited && jsonTree(args),
    result && h("h3", {}, instead?.kind === "answered" ? "The answer given in its place" : "Result"),
    result && longText(result.text || "(no text)", "json"),
    ...(result?.images.map(image) ?? []),
    ...(result?.attachments.map(attachment) ?? []),
  ];
  return h(
    "div",
    "call",
    fold(
      "",
      [h("code", "call-name", ran?.name ?? name), h("span", "hint", ran ? gist(ran.args) : "see its result"), outcome],
      details,
      {
        isOpen: opened.has(id),
        onToggle: (isOpen) => (isOpen ? opened.add(id) : opened.delete(id)),
      },
    ),
    inner?.map((graph) => h("a", { class: "call-inner", href: graph.href }, icon("nested"), `Open ${graph.name}`)),
  );
}
