// Requests to the server that sent the page.

import { app, redraw } from "./app.js";
import { isObject, parse, textOf } from "./json.js";

/** Where the router is mounted. */
export const ROOT = new URL("../../../", import.meta.url);

const KEY_ITEM = `deepgraph-key ${ROOT.pathname}`;

export const apiKey = () => sessionStorage.getItem(KEY_ITEM);

/** @param {string} key */
export const setApiKey = (key) => sessionStorage.setItem(KEY_ITEM, key);

const USER_ITEM = `deepgraph-user ${ROOT.pathname}`;

/** Drops the key and all drafts, and starts the page again, so that nothing of one user stays for the next. */
export function signOut(/** @type {string | null} */ nextKey = null) {
  for (const item of Object.keys(sessionStorage)) if (item.startsWith("deepgraph-")) sessionStorage.removeItem(item);
  if (nextKey) setApiKey(nextKey);
  location.reload();
}

/** A new token for the same user keeps what was typed. @param {string} user */
export function noteUser(user) {
  if ((sessionStorage.getItem(USER_ITEM) ?? user) === user) sessionStorage.setItem(USER_ITEM, user);
  else signOut(apiKey());
}

/** @type {(error: unknown) => string} */
export const reasonOf = (error) => (error instanceof Error ? error.message : String(error));

/** The `cause` of an error when there was no answer, so that the request may or may not have had its effect. */
const LOST = 0;
/** How long the server gets to begin an answer: to a request that is quick and safe to repeat, and to any other read. */
const [QUICK_MS, READ_MS] = [15_000, 120_000];
const TRIES = 3;

/**
 * A GET, or with a body a POST. It throws the server's own reason for a refusal.
 * @param {string} path
 * @param {unknown} [body]
 * @param {number} patience In milliseconds, or 0 to wait for as long as the browser does.
 * @returns {Promise<unknown>}
 */
export async function request(path, body, patience = body === undefined ? READ_MS : 0) {
  const key = apiKey();
  const headers = { ...(key && { "x-api-key": key }), "content-type": "application/json" };
  const post = body === undefined ? undefined : { method: "POST", body: JSON.stringify(body) };
  const limit = new AbortController();
  // A slow link gets a second for each 10 kB.
  const timer = patience && setTimeout(() => limit.abort(), patience + (post?.body.length ?? 0) / 10);
  const options = { headers, signal: limit.signal, ...post };
  const response = await fetch(new URL(path, ROOT), { cache: "no-store", ...options }).catch(() => undefined);
  clearTimeout(timer);
  const text = await response?.text().catch(() => undefined);
  // These come from a proxy that had no answer from the server.
  if (!response || text === undefined || [502, 504].includes(response.status)) {
    noteConnection(undefined);
    throw new Error("The server cannot be reached.", { cause: LOST });
  }
  noteConnection(response);
  const value = text && response.headers.get("content-type")?.includes("json") ? parse(text) : undefined;
  if (response.ok) return value;
  const reason = (isObject(value) && textOf(value.detail)) || `The server answered ${response.status}.`;
  throw new Error(reason, { cause: response.status });
}

/** A POST that has a key or an id, so that it can be made again if it gets no answer. @type {(path: string, body: Fields) => Promise<unknown>} */
export async function insist(path, body) {
  for (let tried = 1; tried <= TRIES; tried++) {
    try {
      return await request(path, body, QUICK_MS);
    } catch (error) {
      // After a lost try, such a refusal does not show that the server has nothing.
      if (!isLost(error) && !(tried > 1 && (isPassing(error) || isBusy(error)))) throw error;
    }
    if (tried < TRIES) await pause(500 * tried);
  }
  throw new Error("The server has not confirmed this. If it arrived, the page will show it.", { cause: LOST });
}

/** A UUID. `crypto.randomUUID` is missing from a page that is served without TLS. */
export function newKey() {
  const digits = [...crypto.getRandomValues(new Uint8Array(32))].map((byte) => (byte % 16).toString(16)).join("");
  return digits.replace(/(.{8})(.{4}).(.{3}).(.{3})/, "$1-$2-4$3-8$4-");
}

/** @type {(ms: number) => Promise<void>} */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Whether a request got no answer. @param {unknown} error */
export const isLost = (error) => error instanceof Error && error.cause === LOST;

/** Whether the same request may do better later. @param {unknown} error */
export const isPassing = (error) => error instanceof Error && [LOST, 401, 429, 503].includes(Number(error.cause));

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
  /** @type {Routes[R]} */ (
    await request(`inspector/api/${route}?${queryString(params)}`, undefined, route === "thread" ? QUICK_MS : READ_MS)
  );
