// Starts conformance-server on a free loopback port.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

/**
 * @typedef {object} Server
 * @property {string} url
 * @property {number | undefined} pid
 * @property {(signal: NodeJS.Signals) => Promise<number | null>} stop Sends a signal, and gives the exit code.
 */

/**
 * Without `limits`, the soft limit on open files starts as low as on macOS, since the server should raise it itself.
 * @param {string[]} flags
 * @param {string} limits Commands of the shell that starts it.
 * @param {string} [program]
 * @returns {Promise<Server>}
 */
export async function startServer(flags, limits = "ulimit -Sn 256", program = process.env.CONFORMANCE_SERVER) {
  if (!program) throw new Error("set CONFORMANCE_SERVER to the program's path");
  const child = spawn("sh", ["-c", `${limits} && exec "$@"`, "sh", program, "0", ...flags], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  const kill = () => child.kill("SIGKILL");
  process.once("exit", kill);
  /** @type {Server["stop"]} */
  const stop = async (signal) => {
    child.kill(signal);
    await exited;
    process.off("exit", kill);
    return child.exitCode;
  };
  for await (const line of createInterface({ input: child.stdout })) {
    const url = /^listening on (http:\S+)$/.exec(line)?.[1];
    if (url) return { url, pid: child.pid, stop };
  }
  throw new Error(`${program} ended before it listened`);
}
