// Building the page. A string always becomes a text node, so nothing can be taken for markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => unknown)>} Attributes */

/** @type {(children: Child[]) => (Node | string)[]} */
const nodes = (children) => children.flat().flatMap((child) => (typeof child === "number" ? `${child}` : child || []));

/**
 * @template {Element} E
 * @param {E} element
 * @param {string | Attributes} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value || value === 0) element.setAttribute(name, `${value}`);
  }
  element.append(...nodes(children));
  return element;
}

/**
 * An element, given its class or its attributes. `onclick` and the like are listeners.
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {string | Attributes} attributes
 * @param {Child[]} children
 */
export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

/**
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {string | Attributes} attributes
 * @param {Child[]} children
 */
export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(parent: Element, ...children: Child[]) => void} */
export const fill = (parent, ...children) => parent.replaceChildren(...nodes(children));

/**
 * Gives a function that fills `parent` anew only if one of its inputs has changed. The focus stays on the control
 * in the same place, unless that one changes a thread.
 * @param {Element} parent
 * @returns {(inputs: unknown[], content: () => Child) => boolean}
 */
export function region(parent) {
  /** @type {unknown[] | undefined} */
  let last;
  return (inputs, content) => {
    if (last?.length === inputs.length && last.every((input, index) => input === inputs[index])) return false;
    last = inputs;
    const controls = () => [.../** @type {NodeListOf<HTMLElement>} */ (parent.querySelectorAll("a, button, summary"))];
    const active = /** @type {HTMLElement | null} */ (document.activeElement);
    const focused = active && parent.contains(active) ? controls().indexOf(active) : -1;
    fill(parent, content());
    const heir = focused >= 0 ? controls()[focused] : undefined;
    if (!heir?.matches(".decisive")) heir?.focus({ preventScroll: true });
    return true;
  };
}

/**
 * Gives a function that keeps each child of `parent` whose key is unchanged, with its selection and what is unfolded.
 * @param {Element} parent
 * @returns {(items: [key: string, make: () => Element][]) => void}
 */
export function keyed(parent) {
  /** @type {Map<string, Element>} */
  let made = new Map();
  return (items) => {
    const next = new Map(items.map(([key, make]) => [key, made.get(key) ?? make()]));
    for (const [key, element] of made) if (!next.has(key)) element.remove();
    let place = parent.firstElementChild;
    for (const element of next.values()) {
      if (element === place) place = place.nextElementSibling;
      else parent.insertBefore(element, place);
    }
    made = next;
  };
}
