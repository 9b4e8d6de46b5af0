// The model that the other tests play.

import assert from "node:assert/strict";
import { test } from "node:test";
import { startPlayedModel } from "./support/played-model.js";

test("a wait for a request that never comes fails, and leaves the next request to the next wait", async () => {
  const model = await startPlayedModel();
  await assert.rejects(model.asked(1), /no request/);
  const reply = fetch(model.env.OPENAI_BASE_URL, { method: "POST" });
  (await model.asked()).end("Hello.");
  assert.match(await (await reply).text(), /Hello/);
});
