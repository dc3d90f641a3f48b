import assert from "node:assert/strict";
import { after, test } from "node:test";
import { start } from "./support/process.mjs";
import { dev, direct, eventually, setup } from "./support/setup.mjs";

const env = { TALLYHOLD_URL: dev.url, TALLYHOLD_KEY: dev.key, PORT: "0" };
const endpoint = await start(process.execPath, ["examples/streaming-model.mjs"], env);
after(endpoint.kill);
const ask = (account, tokens) => fetch(`${endpoint.url}/?${new URLSearchParams({ account, tokens })}`);

test("the model endpoint charges for an answer longer than its first hold", async (t) => {
  const { account, balance } = await setup(t);
  assert.equal((await (await ask(account, 130)).text()).trim().split(" ").length, 130);
  assert.deepEqual(await balance(), { used: 130, held: 0 });
});

test("a caller who hangs up pays for what was made", async (t) => {
  const { account, onlyHold } = await setup(t);
  const reader = (await ask(account, 900)).body.getReader();
  await reader.read();
  await reader.cancel();
  await eventually(async () => (await onlyHold()).status === "failed");
  const { used } = await onlyHold();
  assert.ok(used > 0 && used < 900);
});

test("an answer is cut at the limit, and the next is refused", async (t) => {
  const { account, balance } = await setup(t);
  await direct.updateAccount(account, { limits: { tokens: 20 } });
  await assert.rejects((await ask(account, 50)).text());
  assert.deepEqual(await balance(), { used: 20, held: 0 });
  const refused = await ask(account, 1);
  assert.equal(refused.status, 402);
  assert.match(await refused.text(), /until \d{4}-/);
});
