// Assistants, crons, webhooks, batches and expiry, through the unmodified JavaScript client.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { after, describe, it } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@langchain/langgraph-sdk";
import { startServer } from "./program.js";

const server = await startServer(["--webhooks", randomUUID()]);
const { assistants, crons, runs, threads } = new Client({
  apiUrl: server.url,
  apiKey: null,
  callerOptions: { maxRetries: 0 },
});
const input = { messages: [{ type: "human", content: "hi" }] };

/** @param {unknown} value */
const fields = (value) => /** @type {Record<string, any>} */ (value);

describe("the JavaScript client", { concurrency: true, timeout: 120_000 }, () => {
  after(() => server.stop("SIGKILL"));

  it("creates, versions, runs and deletes an assistant", async () => {
    const { assistant_id: id } = await assistants.create({ graphId: "echo", name: "Parrot", context: { a: 1 } });
    assert.equal((await assistants.update(id, { graphId: "approve" })).version, 2);
    assert.deepEqual(
      (await assistants.getVersions(id)).map((version) => version.graph_id),
      ["approve", "echo"],
    );
    assert.deepEqual((await assistants.setLatest(id, 1)).context, { a: 1 });
    assert.equal(fields(await runs.wait(null, id, { input })).messages.at(-1).content, "echo: hi");
    await assistants.delete(id);
    await assert.rejects(assistants.get(id), { status: 404 });
  });

  it("gets a cron's result by webhook", async (test) => {
    const receiver = createServer().listen(0, "127.0.0.1");
    test.after(() => receiver.close().closeAllConnections());
    await once(receiver, "listening");
    const [posted, webhook] = [once(receiver, "request"), `http://127.0.0.1:${fields(receiver.address()).port}`];
    const { cron_id } = await crons.create("echo", { schedule: "* * * * * *", timezone: "Asia/Tokyo", input, webhook });
    const [request, response] = await posted;
    const { metadata, values } = fields(await json(request));
    response.end();
    assert.deepEqual([metadata.cron_id, values.messages.at(-1).content], [cron_id, "echo: hi"]);
    assert.equal((await crons.update(cron_id, { enabled: false })).next_run_date, null);
    assert.equal((await crons.search({ enabled: false })).length, 1);
    await crons.delete(cron_id);
    assert.equal(await crons.count(), 0);
  });

  it("starts a batch, and cancels what is pending", async () => {
    const payload = { assistantId: "echo", input, afterSeconds: 3600, onCompletion: /** @type {any} */ ("keep") };
    const batch = await runs.createBatch([payload, payload]);
    assert.equal(batch.length, 2);
    for (const { thread_id, run_id } of batch) {
      await runs.cancelMany({ threadId: thread_id, status: "pending" });
      await runs.join(thread_id, run_id);
      assert.equal((await runs.get(thread_id, run_id)).status, "interrupted");
    }
  });

  it("lets a thread expire", async () => {
    const { thread_id } = await threads.create({ ttl: 0.001 });
    while ((await threads.search({ ids: [thread_id] })).length > 0) await sleep(50);
  });
});
