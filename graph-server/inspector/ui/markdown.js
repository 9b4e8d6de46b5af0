// Markdown as elements. The library only splits the text into tokens: no HTML is ever made or parsed.

import { Lexer, Tokenizer } from "../vendor/marked.esm.js";
import { h } from "./dom.js";
import { brief } from "./format.js";

/** @typedef {import("../vendor/marked.esm.js").Token} Token */
/** @typedef {import("./dom.js").Leaf} Leaf */

/** Past these limits text is shown as it was written, since the work can grow faster than its length. */
const [MOST_DEPTH, MOST_LINES, MOST_CELLS, LONGEST_PARAGRAPH, LONGEST_HEADING] = [24, 10_000, 20_000, 10_000, 300];
/** How many times over a text may be read, as its parts nest. Some nesting doubles the work with each line. */
const MOST_READINGS = 12;

/** A browser decodes the rest only as part of HTML. @type {Map<string, string>} */
const ENTITIES = new Map(
  Object.entries({
    ...{ amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: "\u00a0", ndash: "–", mdash: "—", hellip: "…" },
    ...{ copy: "©", reg: "®", trade: "™", deg: "°", times: "×", euro: "€", larr: "←", rarr: "→", le: "≤", ge: "≥" },
  }),
);

/** @type {(text: string) => string} */
const decoded = (text) => text.replace(/&([a-z]{2,6});/g, (written, name) => ENTITIES.get(name) ?? written);

/** Tags are ordinary text, except `<br>`, which is the only way to break a line in a table. */
class PlainTokenizer extends Tokenizer {
  /** Short rows are filled up, so a little text can ask for millions of cells. @param {string} source */
  table(source) {
    const ruler = /^.*\n([-:| \t]+)\n/.exec(source)?.[1];
    if (!ruler) return super.table(source);
    const [block = ""] = source.split("\n\n", 1);
    const cells = block.trimEnd().split("\n").length * (ruler.match(/-+/g)?.length ?? 0);
    return cells > Math.min(MOST_CELLS, block.length) ? undefined : super.table(source);
  }

  /** In a list, every line would look through all the rest for an underline. @param {string} source */
  lheading(source) {
    const start = source.slice(0, LONGEST_HEADING);
    return super.lheading(start === source ? source : start.slice(0, start.lastIndexOf("\n") + 1));
  }

  html() {
    return undefined;
  }

  /** @param {string} source */
  tag(source) {
    const raw = /^<br ?\/?>/i.exec(source)?.[0];
    return raw ? { type: "br", raw } : undefined;
  }
}

class BoundedLexer extends Lexer {
  /** How many more characters it may read. */
  #allowance = 0;

  /** @param {number} characters */
  #spend(characters) {
    this.#allowance -= characters;
    if (this.#allowance < 0) throw new RangeError("The text takes too long to read.");
  }

  /** @param {string} source */
  lex(source) {
    this.#allowance = MOST_READINGS * source.length + LONGEST_PARAGRAPH;
    return super.lex(source);
  }

  /** @type {Lexer["blockTokens"]} */
  blockTokens(source, ...rest) {
    this.#spend(source.length);
    return super.blockTokens(source, ...rest);
  }

  /** @type {Lexer["inlineTokens"]} */
  inlineTokens(source, tokens = []) {
    if (source.length > LONGEST_PARAGRAPH) tokens.push({ type: "plain", raw: source });
    else super.inlineTokens(source, tokens);
    // Each short reference can stand for a long address.
    this.#spend(tokens.reduce((sum, { href = "" }) => sum + href.length, source.length));
    return tokens;
  }
}

/** @type {(text: string) => Token[]} */
function blocksOf(text) {
  const asWritten = [{ type: "paragraph", raw: text, tokens: [{ type: "plain", raw: text }] }];
  if (text.split(/\r\n?|\n/, MOST_LINES + 1).length > MOST_LINES) return asWritten;
  try {
    return new BoundedLexer({ gfm: true, breaks: true, tokenizer: new PlainTokenizer() }).lex(text);
  } catch {
    // It was too much for the allowance, or for the stack.
    return asWritten;
  }
}

/** Whether an address is a picture's own data, so that showing it makes no request. @param {string} url */
export const isInlinePicture = (url) => /^data:image\/(png|jpeg|gif|webp);base64,/.test(url);

/** Only whole addresses of sites and mail become links. @type {(written: string, label: Leaf[]) => Leaf} */
function linkTo(written, label) {
  const address = decoded(written);
  if (!/^(https?:\/\/|mailto:)/i.test(address) || !URL.canParse(address)) return undefined;
  const { href } = new URL(address);
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label);
}

/** @type {(token: Token, depth: number) => Leaf | Leaf[]} */
function nodeOf(token, depth) {
  const { type, raw, text = "", href = "", tokens, header = [], rows = [] } = token;
  if (depth > MOST_DEPTH) return raw;
  const all = (inner = tokens ?? []) => inner.flatMap((child) => nodeOf(child, depth + 1));
  switch (type) {
    case "space":
    case "def":
      return [];
    case "text":
      return tokens ? all() : decoded(text);
    case "escape":
      return text;
    case "paragraph":
      return h("p", {}, all());
    case "heading":
      // The page's own headings come first.
      return h("p", { role: "heading", "aria-level": 2 + (token.depth ?? 1) }, all());
    case "strong":
    case "em":
    case "del":
    case "blockquote":
    case "br":
    case "hr":
      return h(type, {}, all());
    case "codespan":
      return h("code", {}, text);
    case "code":
      return h("pre", { tabindex: 0 }, h("code", {}, text));
    case "list":
      return h(token.ordered ? "ol" : "ul", { start: token.start }, all(token.items));
    case "list_item":
      return h("li", {}, all());
    case "checkbox":
      return h("input", { type: "checkbox", disabled: true, checked: token.checked });
    case "link":
      return linkTo(href, all()) ?? raw;
    case "image":
      if (isInlinePicture(href)) return h("img", { src: href, alt: text });
      return linkTo(href, [`Picture: ${text || brief(href, 200)}`]) ?? raw;
    case "table": {
      /** @type {(tag: "th" | "td", cells: typeof header) => HTMLElement} */
      const row = (tag, cells) =>
        h("tr", {}, ...cells.map((cell) => h(tag, { "data-align": cell.align ?? false }, all(cell.tokens))));
      const body = h("tbody", {}, ...rows.map((cells) => row("td", cells)));
      return h("div", "grid", h("table", {}, h("thead", {}, row("th", header)), body));
    }
    default:
      return raw;
  }
}

/** @type {(blocks: Token[]) => Node[]} */
const nodesOf = (blocks) => blocks.flatMap((block) => [...h("div", {}, nodeOf(block, 0)).childNodes]);

/** @param {string} text */
export function markdown(text) {
  const element = h("div", "prose markdown");
  for (const node of nodesOf(blocksOf(text))) element.append(node);
  return element;
}

/**
 * Makes the children of `parent` from `start` on like `wanted`. It keeps the nodes that it can, and with them what is
 * selected and how far code is scrolled.
 * @type {(parent: Node, start: number, wanted: Node[]) => void}
 */
function patch(parent, start, wanted) {
  const old = [...parent.childNodes].slice(start);
  for (const extra of old.slice(wanted.length)) extra.remove();
  for (const [index, node] of wanted.entries()) {
    const was = old[index];
    if (!was) parent.appendChild(node);
    else if (was.isEqualNode(node)) continue;
    else if (was instanceof Text && node instanceof Text && node.data.startsWith(was.data)) {
      was.appendData(node.data.slice(was.length));
    } else if (was.cloneNode().isEqualNode(node.cloneNode())) patch(was, 0, [...node.childNodes]);
    else was.replaceWith(node);
  }
}

/** Markdown that grows at its end. Each `show` reads only the last blocks again. */
export function growingMarkdown() {
  const element = h("div", "prose markdown");
  /** How much of the text has been shown, and how much of it, in how many nodes, can no longer change. */
  let [shown, settled, settledNodes] = [0, 0, 0];
  let notBefore = 0;
  let timer = 0;

  /**
   * @param {string} text
   * @param {() => void} retry Called when it is time, if the text has to wait.
   */
  function show(text, retry) {
    if (text.length === shown) return;
    const started = performance.now();
    clearTimeout(timer);
    if (started < notBefore) {
      timer = window.setTimeout(retry, notBefore - started);
      return;
    }
    const blocks = blocksOf(text.slice(settled));
    // The last block may yet join the one before it, as the next item of a list does.
    const starts = blocks.flatMap(({ type }, index) => (type === "space" ? [] : [index]));
    const closed = blocks.slice(0, starts.at(-2) ?? 0);
    const [done, open] = [nodesOf(closed), nodesOf(blocks.slice(closed.length))];
    patch(element, settledNodes, [...done, ...open]);
    const source = closed.map(({ raw }) => raw).join("");
    if (text.startsWith(source, settled))
      [settled, settledNodes] = [settled + source.length, settledNodes + done.length];
    shown = text.length;
    // This lays it out now, so that the time for that is counted too.
    element.getBoundingClientRect();
    // One very long block is drawn less often, which leaves most of the time for the rest of the page.
    notBefore = performance.now() + 5 * (performance.now() - started);
  }
  return { element, show };
}
