// Requests to the server that sent the page.

import { app, redraw } from "./app.js";
import { isObject, parse, textOf } from "./json.js";

/** Where the router is mounted. */
export const ROOT = new URL("../../../", import.meta.url);

const KEY_ITEM = `deepgraph-key ${ROOT.pathname}`;

export const apiKey = () => sessionStorage.getItem(KEY_ITEM);

/** @param {string} key */
export const setApiKey = (key) => sessionStorage.setItem(KEY_ITEM, key);

/** @type {(error: unknown) => string} */
export const reasonOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * A GET, or with a body a POST. It throws the server's own reason for a refusal.
 * @param {string} path
 * @param {unknown} [body]
 * @returns {Promise<unknown>}
 */
export async function request(path, body) {
  const key = apiKey();
  const headers = { ...(key && { "x-api-key": key }), "content-type": "application/json" };
  const post = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(new URL(path, ROOT), { headers, cache: "no-store", ...post }).catch(() => undefined);
  noteConnection(response);
  if (!response) throw new Error("The server cannot be reached.");
  const text = await response.text();
  const value = text && response.headers.get("content-type")?.includes("json") ? parse(text) : undefined;
  if (response.ok) return value;
  const reason = (isObject(value) && textOf(value.detail)) || `The server answered ${response.status}.`;
  throw new Error(reason, { cause: response.status });
}

/** Whether a request was refused because its thread is running. @param {unknown} error */
export const isBusy = (error) => error instanceof Error && error.cause === 409;

/** @param {Response | undefined} response */
function noteConnection(response) {
  const [isOffline, needsKey] = [!response, response ? response.status === 401 : app.needsKey];
  if (isOffline === app.isOffline && needsKey === app.needsKey) return;
  if (!isOffline && !needsKey) app.epoch++;
  Object.assign(app, { isOffline, needsKey });
  redraw();
}

/** @typedef {Record<string, string | number | undefined>} Params */

/** @type {(params: Params) => string} */
export const queryString = (params) =>
  new URLSearchParams(
    Object.entries(params).flatMap(([name, value]) =>
      value === undefined || value === "" ? [] : [[name, `${value}`]],
    ),
  ).toString();

/**
 * @template {keyof Routes} R
 * @param {R} route
 * @param {Params} params
 */
export const read = async (route, params) =>
  /** @type {Routes[R]} */ (await request(`inspector/api/${route}?${queryString(params)}`));
