import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { after } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Tallyhold } from "tallyhold";
import { startDev } from "./dev.mjs";
import { startProxy } from "./proxy.mjs";

// Each test file is a process, so each has a server and a clock of its own.
export const dev = await startDev();
after(() => dev.stop());

/** Goes round the proxy, to see what is really stored. */
export const direct = new Tallyhold({ url: dev.url, key: dev.key });

/** A new account with 1,000 tokens, and a client that reaches the server through a proxy. */
export async function setup(t, options = {}) {
  const account = `team|${randomUUID()}@test`;
  // In mid-cycle, so that no test meets a month's end.
  await direct.updateAccount(account, { cycle_anchor: new Date(Date.now() - 10 * 86_400_000) });
  const proxy = await startProxy(dev.url);
  t.after(proxy.stop);
  return {
    account,
    proxy,
    tally: new Tallyhold({ url: proxy.url, key: dev.key, ...options }),
    balance: async () => pick((await direct.getAccount(account)).features.tokens, "used", "held"),
    clicks: async () => (await direct.getAccount(account)).features.clicks.used,
    async onlyHold() {
      const { data } = await direct.listHolds(account);
      assert.equal(data.length, 1);
      return data[0];
    },
  };
}

export function pick(object, ...names) {
  return Object.fromEntries(names.map((name) => [name, object[name]]));
}

export function assertHas(actual, expected) {
  assert.deepEqual(pick(actual, ...Object.keys(expected)), expected);
}

export async function eventually(condition) {
  for (const deadline = Date.now() + 15_000; !(await condition()); await sleep(20)) {
    assert.ok(Date.now() < deadline, `never true: ${condition}`);
  }
}
