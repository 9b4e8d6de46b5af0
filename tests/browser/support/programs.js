// The servers under test, each on a port of its own choosing.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

const BIN = resolve(process.env.CARGO_TARGET_DIR ?? "target", "debug");

export const AGENT = `
backend = { type = "state" }

[interrupt_on]
edit_file = true

[[subagents]]
name = "researcher"
description = "Looks things up."
system_prompt = "You research."
`;

/** A workspace with an agent.toml, which goes when the process ends. */
export function workspace(agent = AGENT) {
  const folder = mkdtempSync(join(tmpdir(), "inspector-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  writeFileSync(join(folder, "agent.toml"), agent);
  return folder;
}

/**
 * Runs a program with none of the caller's keys or settings.
 * @param {string} folder
 * @param {string[]} command
 * @param {Record<string, string>} env
 */
export function launch(folder, [program, ...args], env = {}) {
  const options = { cwd: folder, env: { HOME: folder, ...env } };
  const child = spawn(join(BIN, program), args, { ...options, stdio: ["ignore", "pipe", "inherit"] });
  const kill = () => child.kill("SIGKILL");
  process.on("exit", kill);
  return { child, ended: once(child, "exit").finally(() => process.off("exit", kill)) };
}

/** @typedef {Awaited<ReturnType<typeof serve>>} Served */

/**
 * As `launch`, and waits for the address that the server prints.
 * @param {Parameters<typeof launch>} how
 */
export async function serve(...how) {
  const { child, ended } = launch(...how);
  let url = "";
  for await (const line of createInterface(child.stdout)) {
    url = line.match(/http:\/\/127\.0\.0\.1:\d+/)?.[0] ?? "";
    if (url) break;
  }
  if (!url) throw new Error(`${how[1][0]} ended without printing its address`);
  child.stdout.resume();

  /** @type {(path: string, body?: unknown) => Promise<any>} */
  async function call(path, body) {
    const post = body === undefined ? {} : { method: "POST", body: JSON.stringify(body) };
    const headers = { "content-type": "application/json", "x-api-key": how[2]?.DEEPGRAPH_API_KEY ?? "" };
    const response = await fetch(url + path, { headers, ...post });
    if (!response.ok) throw new Error(`${path}: ${response.status} ${await response.text()}`);
    return response.json();
  }

  /** Runs a graph in a new thread until it stops. @type {(graph: string, input: unknown) => Promise<string>} */
  async function run(graph, input) {
    const { thread_id } = await call("/threads", {});
    await call(`/threads/${thread_id}/runs/wait`, { assistant_id: graph, input, config: { recursion_limit: 20_000 } });
    return thread_id;
  }

  async function stop() {
    child.kill("SIGTERM");
    return (await ended)[0];
  }

  async function kill() {
    child.kill("SIGKILL");
    await ended;
  }
  return { url, call, run, stop, kill };
}

/** @type {(content: string) => unknown} */
export const asking = (content) => ({ messages: [{ role: "user", content }] });
