import { svg } from "./dom.js";

const PATHS = {
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  check: "M3.5 8.5l3 3 6-7",
  right: "M6 3.5L10.5 8 6 12.5",
  up: "M8 13V3M3.5 7.5L8 3l4.5 4.5",
  stop: "M4.5 4.5h7v7h-7z",
  play: "M5 3.5v9l7.5-4.5z",
  fork: "M4.5 2.5v11M4.5 10.5c0-3.5 7-1.5 7-6v-2",
  rewind: "M5.5 3L2.5 6l3 3M2.5 6h7.3a3.5 3.5 0 0 1 0 7H6.5",
  nested: "M3.5 2.5v5a2.5 2.5 0 0 0 2.5 2.5h7M10 7l3 3-3 3",
  bookmark: "M4.5 2.5h7v11L8 10.8l-3.5 2.7z",
  pencil: "M3 13l.7-3L11 2.7 13.3 5 6 12.3zM9.5 4.2l2.3 2.3",
  file: "M4 2h5l3 3v9H4zM9 2v3h3",
  theme: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7z",
  keys: "M1.5 4h13v8h-13zM4.5 6.8h.01M8 6.8h.01M11.5 6.8h.01M5.5 9.5h5",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
