// Measures the server against its targets in docs/performance.md, and fails if one is missed.
// Usage: speed.js RELEASE_FOLDER [--baseline PROGRAM] [ROW...]
// `crowd` needs the baseline's conformance-server, and `rate` needs REMOTE_GRAPH_URL from tests/remote/run.sh.

import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { crowd } from "./speed/crowd.js";
import { deletion } from "./speed/deletion.js";
import { longThread } from "./speed/long-thread.js";
import { rate } from "./speed/rate.js";

/** @import { Row, Setting } from "./speed/support.js" */

/** @type {Record<string, (setting: Setting) => Promise<Row[]>>} */
const ROWS = { "long-thread": longThread, crowd, rate, deletion };

const { values: flags, positionals } = parseArgs({ options: { baseline: { type: "string" } }, allowPositionals: true });
const [programs, ...chosen] = positionals;
assert(programs, "give the folder that has conformance-server");
const scratch = mkdtempSync(join(tmpdir(), "deepgraph-speed-"));
process.once("exit", () => rmSync(scratch, { recursive: true, force: true }));

console.log("| Work | Measured | Target | |\n| --- | --- | --- | --- |");
for (const name of chosen.length ? chosen : Object.keys(ROWS)) {
  const measure = ROWS[name];
  assert(measure, `there is no row ${name}; choose from ${Object.keys(ROWS).join(", ")}`);
  for (const { work, measured, target, isMet } of await measure({ programs, baseline: flags.baseline, scratch })) {
    console.log(`| ${work} | ${measured} | ${target} | ${isMet ? "" : "MISSED"} |`);
    if (!isMet) process.exitCode = 1;
  }
}
