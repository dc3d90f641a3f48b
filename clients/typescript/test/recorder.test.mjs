import assert from "node:assert/strict";
import { test } from "node:test";
import { direct, eventually, setup } from "./support/setup.mjs";

async function setupRecorder(t, options) {
  const context = await setup(t, { retry_seconds: 0.3 });
  const failures = [];
  const on_failure = ({ event, code }) => failures.push([event.key, code]);
  const recorder = context.tally.recorder({ flush_seconds: 600, on_failure, ...options });
  const click = (fields) => recorder.record({ account: context.account, feature: "clicks", ...fields });
  return { ...context, recorder, failures, click };
}

test("a full batch goes at once, and close sends the rest", async (t) => {
  const { recorder, click, clicks, proxy } = await setupRecorder(t, { batch_size: 10 });
  for (let n = 0; n < 10; n++) click();
  await eventually(async () => (await clicks()) === 10);
  for (let n = 0; n < 25; n++) click();
  assert.deepEqual(await recorder.close(), []);
  assert.deepEqual(
    proxy.seen().map(({ body }) => body.events.length),
    [10, 10, 10, 5],
  );
  assert.equal(await clicks(), 35);
  assert.throws(click, /closed/);
});

test("a short batch goes after flush_seconds", async (t) => {
  const { click, clicks } = await setupRecorder(t, { flush_seconds: 0.05 });
  click({ amount: 3 });
  await eventually(async () => (await clicks()) === 3);
});

test("a lost reply counts nothing twice", async (t) => {
  const { recorder, click, clicks, proxy } = await setupRecorder(t);
  proxy.spoil(/usage/, "lose");
  click();
  await recorder.flush();
  assert.deepEqual(await recorder.close(), []);
  assert.equal(proxy.seen().length, 2);
  assert.equal(await clicks(), 1);
});

test("a rejected event is reported and stops no other", async (t) => {
  const { recorder, click, clicks, failures } = await setupRecorder(t);
  click({ key: "typo", feature: "clikcs" });
  click();
  assert.throws(() => click({ amount: 0 }), RangeError);
  assert.throws(() => click({ key: "a b" }), TypeError);
  assert.deepEqual(await recorder.close(), []);
  assert.deepEqual(failures, [["typo", "unknown_feature"]]);
  assert.equal(await clicks(), 1);
});

test("events outlast an outage", async (t) => {
  const { recorder, click, clicks, proxy, failures } = await setupRecorder(t, { flush_seconds: 0.1 });
  proxy.spoil(/usage/, "cut", Infinity);
  click();
  assert.equal(await recorder.flush(), false);
  proxy.heal();
  await eventually(async () => (await clicks()) === 1);
  assert.deepEqual([await recorder.close(), failures], [[], []]);
});

test("what cannot be kept or sent is reported, and can be sent later", async (t) => {
  const { recorder, click, clicks, proxy, failures } = await setupRecorder(t, { max_buffered: 2 });
  proxy.spoil(/usage/, { status: 503 }, Infinity);
  for (const key of ["a", "b", "c"]) click({ key });
  const events = await recorder.close();
  assert.deepEqual(failures.map(String), ["c,buffer_full", "a,unsent", "b,unsent"]);
  await direct.recordUsage({ events });
  assert.equal(await clicks(), 2);
});

test("a batch that is refused whole does not block the next", async (t) => {
  const { recorder, click, clicks, proxy, failures } = await setupRecorder(t, { batch_size: 1 });
  proxy.spoil(/usage/, { status: 413 });
  for (const key of ["a", "b"]) click({ key });
  await recorder.close();
  assert.deepEqual(failures, [["a", "unexpected_reply"]]);
  assert.equal(await clicks(), 1);
});
