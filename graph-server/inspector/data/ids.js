// Ids are paths: `12` is a checkpoint, `12.0:review` the graph that the first task after it ran, and
// `12.0:review/3` a checkpoint of that graph.

export const [START, END] = ["__start__", "__end__"];

/** @type {(id: string) => string} */
const lastPart = (id) => id.slice(id.lastIndexOf("/") + 1);

/** The graph that holds a checkpoint or a nested graph. @type {(id: string) => string} */
export const outerOf = (id) => id.slice(0, Math.max(0, id.lastIndexOf("/")));

/** A checkpoint's number, or that of the entry which opened a nested graph's step. @type {(id: string) => number} */
export const numberOf = (id) => Number.parseInt(lastPart(id), 10);

/** The index of the task that ran a nested graph. @type {(graph: string) => number} */
export const taskOf = (graph) => Number.parseInt(lastPart(graph).split(".")[1] ?? "", 10);

/** @type {(graph: string) => string} */
export const nameOf = (graph) =>
  (lastPart(graph).split(":")[1] ?? graph).replace(/%(2F|3A|23|25)/g, (code) => decodeURIComponent(code));

/** A nested graph and those around it, outermost first. @type {(graph: string) => string[]} */
export const pathOf = (graph) => (graph ? [...pathOf(outerOf(graph)), graph] : []);

/** @type {(node: string) => string} */
export const nodeLabel = (node) => (node === START ? "START" : node === END ? "END" : node);
