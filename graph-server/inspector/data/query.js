import { app, redraw } from "./app.js";
import { isLost, isPassing, read, reasonOf } from "./http.js";

const RETRY_MS = 3000;

/**
 * @template T
 * @typedef {{value?: T, error?: string, params?: import("./http.js").Params}} Answer
 */

/**
 * A reader of one route, for a view to call as it draws. It gives the last answer at once, and asks again if the
 * parameters or the version have changed. One request is under way at most, so holding a key down queues nothing.
 * An equal answer stays the same object, which lets a view skip its work.
 * @template {keyof Routes} R
 * @param {R} route
 * @returns {(params: import("./http.js").Params, version?: unknown) => Answer<Routes[R]>}
 */
export function query(route) {
  /** @type {Answer<Routes[R]>} */
  let answer = {};
  let [asked, isWaiting] = ["", false];
  const askAgain = () => {
    asked = "";
    redraw();
  };
  return (params, version) => {
    const wanted = JSON.stringify([params, version, app.epoch]);
    if (wanted !== asked && !isWaiting) {
      [asked, isWaiting] = [wanted, true];
      read(route, params)
        .then(
          (value) => ({ value, params }),
          (error) => {
            if (isPassing(error)) setTimeout(askAgain, RETRY_MS);
            // What is on show stays while the server is away.
            return isLost(error) || app.needsKey ? answer : { error: reasonOf(error), params };
          },
        )
        .then((next) => {
          if (JSON.stringify(next) !== JSON.stringify(answer)) answer = next;
          isWaiting = false;
          redraw();
        });
    }
    return answer;
  };
}
