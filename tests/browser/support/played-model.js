// A model behind OpenAI's streaming protocol, whose every reply the test writes.

import { on } from "node:events";
import { createServer } from "node:http";
import { listen } from "./model.js";

export async function startPlayedModel() {
  const server = createServer();
  let requests = on(server, "request");
  const env = { OPENAI_BASE_URL: await listen(server), OPENAI_API_KEY: "none", MODEL_NAME: "played" };
  let calls = 0;

  /** Waits for the next request, and fails if none comes within `patience` milliseconds. */
  async function asked(patience = 60_000) {
    const late = new Error(`the model got no request in ${patience} ms`);
    // This ends the wait, which would otherwise take the request that a later test waits for.
    const timer = setTimeout(() => {
      server.emit("error", late);
      requests = on(server, "request");
    }, patience);
    /** @type {[import("node:http").IncomingMessage, import("node:http").ServerResponse]} */
    const [request, response] = (await requests.next().finally(() => clearTimeout(timer))).value;
    request.resume();
    /** @type {(delta: unknown, finish_reason?: string) => void} */
    const send = (delta, finish_reason) => {
      if (!response.headersSent) response.writeHead(200, { "content-type": "text/event-stream" });
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\n\n`);
    };
    return {
      write: (/** @type {string} */ content) => send({ content }),
      /** @type {(content?: string, ...made: [name: string, args: unknown][]) => void} */
      end(content, ...made) {
        const tool_calls = made.map(([name, args], index) => ({
          index,
          id: `call-${calls++}`,
          type: "function",
          function: { name, arguments: JSON.stringify(args) },
        }));
        send({ content, tool_calls }, made.length ? "tool_calls" : "stop");
        response.end("data: [DONE]\n\n");
      },
      /** @type {(status: number, message: string, headers?: Record<string, string>) => unknown} */
      fail: (status, message, headers) =>
        response.writeHead(status, headers).end(JSON.stringify({ error: { message } })),
    };
  }
  return { env, asked };
}
