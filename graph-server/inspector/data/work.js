// What a run's tasks are waiting for, as an agent's events tell it. Any graph may send such events, so nothing is assumed.

import { isObject, textOf } from "./json.js";

/**
 * A call of a model or a tool. `failure` is that of its last try, and `retryAt` the time of its next.
 * @typedef {{task: unknown, source: string, kind: "model" | "tool", name: string, attempt: number, heardAt: number,
 *   note?: string | undefined, hasWritten?: boolean, failure?: string | undefined, retryAt?: number | undefined}} Call
 */

export class Work {
  /** @type {Map<string, Call>} */
  calls = new Map();

  /** @param {Fields} event */
  take(event) {
    const { task, call } = event;
    const [type, tool] = [`${event.type}`, isObject(call) ? call : undefined];
    const key = JSON.stringify([task, tool?.id]);
    const [known, heardAt] = [this.calls.get(key), Date.now()];
    if (["thread", "result", "error", "missed"].includes(type)) this.calls.clear();
    else if (type === "task_ended") {
      for (const [other, open] of this.calls) if (open.task === task) this.calls.delete(other);
    } else if (["model_finished", "tool_finished", "tool_failed"].includes(type)) this.calls.delete(key);
    else if (type === "text" || type === "reasoning") {
      if (known) Object.assign(known, { heardAt, hasWritten: true, failure: undefined });
    } else if (/^(model|tool)_(started|failed|retrying|progress)$/.test(type)) {
      const name = textOf(tool ? tool.name : event.model) ?? "";
      this.calls.set(key, {
        task,
        source: textOf(event.source) ?? "",
        kind: tool ? "tool" : "model",
        name,
        // A fallback to another model starts at its first try.
        attempt: Number(event.attempt) || (known?.name === name ? known.attempt : 1),
        heardAt,
        note: textOf(event.note ?? event.purpose),
        failure: textOf(event.error ?? event.code) ?? known?.failure,
        retryAt: type.endsWith("retrying") ? heardAt + Number(event.wait_ms) : undefined,
      });
    }
  }
}
