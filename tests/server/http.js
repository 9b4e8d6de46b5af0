// A light client for the load run, which shares its processors with the server. It retries nothing.

import { Agent, request } from "node:http";
import { text } from "node:stream/consumers";

/**
 * @import { IncomingMessage, OutgoingHttpHeaders } from "node:http"
 * @typedef {{name: string, data: unknown, id?: string}} StreamEvent
 */

const few = new Agent({ keepAlive: true, maxSockets: 16 });

/**
 * A GET, or with a body a POST. Without an agent it has a connection of its own.
 * @param {string} url
 * @param {{body?: object, headers?: OutgoingHttpHeaders, agent?: Agent | false}} options
 * @returns {Promise<IncomingMessage>}
 */
export function send(url, { body, headers, agent = false }) {
  return new Promise((resolve, reject) => {
    const options = {
      agent,
      method: body ? "POST" : "GET",
      headers: { "content-type": "application/json", ...headers },
    };
    const sent = request(url, options, (response) => {
      if (response.statusCode === 200) return resolve(response);
      text(response).then((why) => reject(new Error(`${url}: ${response.statusCode} ${why}`)), reject);
    });
    sent.on("error", reject).end(body && JSON.stringify(body));
  });
}

/**
 * @param {string} url
 * @param {object} [body]
 */
export async function fetchText(url, body) {
  return text(await send(url, { body, agent: few }));
}

/**
 * @param {string} url
 * @param {object} [body]
 */
export async function call(url, body) {
  return JSON.parse(await fetchText(url, body));
}

/**
 * @param {IncomingMessage} response
 * @param {(event: StreamEvent) => void} hear
 * @returns {Promise<boolean>} Whether the stream came to its end, as opposed to being cut off.
 */
export function readStream(response, hear) {
  let rest = "";
  response.setEncoding("utf8").on("data", (chunk) => {
    const frames = (rest + chunk).split("\n\n");
    rest = frames.pop() ?? "";
    for (const frame of frames) {
      const [name, data, id] = [/^event: (.*)/m, /^data: (.*)/m, /^id: (.*)/m].map((field) => field.exec(frame)?.[1]);
      if (name && data) hear({ name, data: JSON.parse(data), id });
    }
  });
  return new Promise((resolve) => response.on("error", () => {}).on("close", () => resolve(response.complete)));
}
