// A model behind OpenAI's protocol whose replies a test gives as a function, and may hold up.

import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { listen } from "./model.js";

/** A text, calls, or null for a refusal. @typedef {string | [name: string, args: unknown][] | null} Turn */

/**
 * The calls of every reply have the same ids, as those of some providers do.
 * @param {(asked: string, replies: number, lastText: string) => Turn | Promise<Turn>} reply It gets the user's last
 *   message, and the number of replies since.
 */
export async function startTurns(reply) {
  const server = createServer(async (request, response) => {
    const { messages } = /** @type {{messages: {role: string, content: string}[]}} */ (await json(request));
    const since = messages.slice(messages.findLastIndex(({ role }) => role === "user"));
    const replies = since.filter(({ role }) => role === "assistant").length;
    const turn = await reply(`${since[0].content}`, replies, `${messages.at(-1)?.content}`);
    if (turn === null) return response.writeHead(400).end('{"error": {"message": "scripted refusal"}}');
    const tool_calls = (Array.isArray(turn) ? turn : []).map(([name, args], index) => ({
      index,
      id: `call-${index}`,
      type: "function",
      function: { name, arguments: JSON.stringify(args) },
    }));
    const delta = { role: "assistant", ...(tool_calls.length ? { tool_calls } : { content: turn }) };
    const choices = [{ index: 0, delta, finish_reason: tool_calls.length ? "tool_calls" : "stop" }];
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(`data: ${JSON.stringify({ choices })}\n\ndata: [DONE]\n\n`);
  });
  return { OPENAI_BASE_URL: await listen(server), OPENAI_API_KEY: "none", MODEL_NAME: "scripted" };
}

/** A call that hands work to the sub-agent. @type {(description: string) => [string, unknown]} */
export const task = (description) => ["task", { description, subagent_type: "researcher" }];

/** Decides on the one call that waits. @type {(server: import("./programs.js").Served, thread: string, decision?: unknown) => Promise<unknown>} */
export const decide = (server, thread, decision = { type: "approve" }) =>
  server.call(`/threads/${thread}/runs/wait`, {
    assistant_id: "agent",
    command: { resume: { decisions: [decision] } },
  });
