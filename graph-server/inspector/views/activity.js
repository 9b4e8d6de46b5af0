// What a running thread is waiting for, and for how long.

import { nameOf, pathOf } from "../data/ids.js";
import { h, region } from "../ui/dom.js";
import { brief, duration, nodes, number, visible } from "../ui/format.js";

/** @typedef {import("../data/work.js").Call} Call */

const MOST_CALLS = 3;
/** A reply that pauses for less than this is still being written. */
const SILENCE_MS = 5000;

/** @type {(ms: number) => string} */
const seconds = (ms) => (ms < 60_000 ? `${Math.floor(ms / 1000)} s` : duration(ms));

/** @param {Call} call */
function doing({ kind, name, attempt, heardAt, hasWritten, retryAt = 0 }) {
  const [now, again] = [Date.now(), attempt > 1 ? ` (try ${attempt})` : ""];
  if (retryAt > now) return `Trying ${name} again in ${seconds(retryAt - now + 999)}${again}`;
  if (kind === "tool") return `Running ${name}${again}`;
  if (!hasWritten) return `Waiting for the model ${name}${again}`;
  const silence = now - heardAt;
  return `The model ${name} ${silence < SILENCE_MS ? "is writing" : `has sent no text for ${seconds(silence)}`}${again}`;
}

/** @type {(watch: import("../data/watch.js").Watch) => View} */
export function activity(watch) {
  const [lines, clock] = [h("div"), h("span", "hint")];
  const element = h("div", "activity", lines, clock);
  const [drawLines, drawClock] = [region(lines), region(clock)];

  function update() {
    const { graph, record, tree } = watch;
    const [newest] = tree.checkpoints;
    const calls = [...watch.live.work.calls.values()]
      .filter(({ source }) => !graph || `${source}/`.startsWith(`${graph}/`))
      .sort((a, b) => Number(Boolean(b.failure)) - Number(Boolean(a.failure)));
    // A nested graph may be one that this run has left behind, so only its calls show that it works.
    element.hidden = record?.status !== "running" || (Boolean(graph) && calls.length === 0);
    if (element.hidden) return;
    const said = calls.slice(0, MOST_CALLS).map((call) => {
      const inside = pathOf(call.source).slice(pathOf(graph).length).map(nameOf);
      const text = [...inside, doing(call)].join(" › ") + (call.note ? `: ${call.note}` : "");
      return [text, call.failure ? `The last try failed: ${call.failure}` : ""];
    });
    if (calls.length > MOST_CALLS) said.push([`and ${number(calls.length - MOST_CALLS)} more`]);
    if (calls.length === 0) said.push([`Running ${nodes(newest?.next ?? [])}`]);
    drawLines([JSON.stringify(said)], () =>
      said.map(([text = "", failure]) =>
        h("p", {}, visible(brief(text, 200)), failure && h("span", "failure", visible(brief(failure, 300)))),
      ),
    );
    // The record tells when the step began, so a reload does not set the clock back.
    const run = watch.runs()?.newest.find((run) => run.status === "running");
    const taken = run ? Date.now() - Math.max(run.started_ms, newest?.time_ms ?? 0) : 0;
    const text = taken >= 2000 && `${seconds(taken)} in this step`;
    drawClock([text], () => text);
  }
  return { element, update };
}
