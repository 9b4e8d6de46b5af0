// Buttons that change a thread, which no stray click or key may press.

import { h } from "./dom.js";

/** A click that comes sooner than this after a button has appeared or moved was meant for something else. */
const SETTLE_MS = 500;

/** @type {WeakMap<Element, number>} */
const timers = new WeakMap();

/** @param {Element} button */
function unsettle(button) {
  clearTimeout(timers.get(button));
  button.ariaDisabled = "true";
  const settle = () => button.removeAttribute("aria-disabled");
  timers.set(button, window.setTimeout(settle, SETTLE_MS));
}

/**
 * Only the Tab key gives it the focus. The page must never do so, or the next space that is typed would press it.
 * @param {import("./dom.js").Child} label
 * @param {() => unknown} action
 */
export function decisive(label, action, style = "") {
  const button = h("button", { type: "button", class: `button decisive ${style}` }, label);
  button.addEventListener("mousedown", (event) => event.preventDefault());
  button.addEventListener("click", ({ detail }) => {
    if (button.ariaDisabled || detail > 1) return;
    unsettle(button);
    action();
  });
  // A Tab in a text may have been meant to indent it.
  button.addEventListener("focus", ({ relatedTarget }) => {
    if (relatedTarget instanceof HTMLTextAreaElement) unsettle(button);
  });
  button.addEventListener("keydown", (event) => {
    const isPress = [" ", "Enter"].includes(event.key);
    if (isPress && (event.repeat || button.ariaDisabled)) {
      event.preventDefault();
      unsettle(button);
    } else if (!isPress && event.key.length === 1) {
      button.blur();
    }
  });
  unsettle(button);
  return button;
}

/** Changes the page, and unsettles the buttons that this shows or moves. @param {() => void} change */
export function watchingButtons(change) {
  const buttons = [...document.querySelectorAll(".decisive")];
  /** @param {Element} button */
  const place = (button) => {
    const { x, y } = button.getBoundingClientRect();
    return `${Math.round(x)} ${Math.round(y)} ${button.checkVisibility()}`;
  };
  const before = buttons.map(place);
  change();
  for (const [index, button] of buttons.entries()) if (place(button) !== before[index]) unsettle(button);
}
