// What has been typed and not sent. The tab's session storage carries it across a reload.

import { app } from "./app.js";
import { ROOT } from "./http.js";

/** The drafts that storage had no room for. @type {Map<string, string>} */
const unsaved = new Map();

addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

/**
 * @template T
 * @param {T} blank Its value while nothing is typed, which takes no room.
 * @param {string[]} name
 * @returns {{get(): T, set(value: T): void}}
 */
export function draft(blank, ...name) {
  // Signing out clears the drafts, but a request that ends just then can save one again.
  const item = `deepgraph-draft ${JSON.stringify([ROOT.pathname, app.info?.caller?.id, ...name])}`;
  const nothing = JSON.stringify(blank);
  return {
    get: () => JSON.parse(unsaved.get(item) ?? sessionStorage.getItem(item) ?? nothing),
    set(value) {
      const text = JSON.stringify(value);
      unsaved.delete(item);
      sessionStorage.removeItem(item);
      try {
        if (text !== nothing) sessionStorage.setItem(item, text);
      } catch {
        unsaved.set(item, text);
      }
    },
  };
}
