// Gives dev something to show on every page, through the API alone.
import assert from "node:assert/strict";

export const START = "2026-12-04T09:30:00Z";
export const MARKUP = `</pre></textarea>"><img src=x id=injected><script>window.injected = true</script>`;
export const LONG_ID = "W".repeat(200);
const TOKENS_BY_DAY = [9, 14, 11, 4, 2, 16, 21, 18, 24, 19, 5, 3, 27, 31, 26, 38, 33, 8].map((it) => it * 1130);
const MEMBERS = ["ada", "grace", "linus", "margaret"];
const VOICE_TERMS = `windows.voice = [{ limit = 500, per = "5h", covers = "all" }, { limit = 1_200, per = "week" }]
bonus.voice = { amount = 100, per = "day" }
overage = { voice = 5_000 }
spend_cap = { voice = 1_000 }`;

// A paid pack, of a customer and for an account as far as they are given.
export function deliverPack(dev, id, { pack = "tokens_500k", account, customer = null }) {
  const metadata = { tallyhold_pack: pack, tallyhold_account: account };
  const paid = { mode: "payment", status: "complete", payment_status: "paid", amount_total: 900, currency: "usd", payment_intent: `pi_${id}` };
  const session = { id: `cs_${id}`, object: "checkout.session", customer, metadata, ...paid, line_items: { data: [], has_more: false } };
  return dev.deliverStripe(`evt_${id}`, "checkout.session.completed", session);
}

async function extendCatalog(dev) {
  const catalog = (await dev.call("GET", "/v1/admin/catalog"))
    .replace(`sso = {`, `voice = { kind = "gated", unit = "USD", decimals = 2 }\nsso = {`)
    .replace("clicks = 1_000 }", "clicks = 1_000, voice = 100 }")
    .replace(`clicks = "unlimited" }`, `clicks = "unlimited", voice = 2_000 }\n${VOICE_TERMS}`)
    .replace("member_limits = { tokens = 40_000 }", `member_limits = { tokens = 150_000 }\nper_seat = ["tokens"]`)
    .replace("[rates.tokens]", "[rates.tokens]\nsmall = { input = 1 }\nlarge = { input = 10 }");
  await dev.call("PUT", "/v1/admin/catalog", `report_tags = ["project"]\n${catalog}# ${MARKUP}\n`);
}

export async function seed(dev) {
  const trigger = (event) => dev.call("POST", "/dev/trigger", event);
  const put = (path, body) => dev.call("PUT", `/v1/accounts/${path}`, { feature: "tokens", ...body });
  await extendCatalog(dev);

  // Usage that arrives after its period has closed opens a review.
  await trigger({ event: "subscription", account: "globex", provider: "kinde" });
  await put("globex/spends/december", { amount: 8457 });
  await dev.run("reporter");
  await dev.call("POST", "/v1/admin/accounts/globex/reconcile", {});
  await dev.setClock("2027-01-05T08:00:00Z");
  const late = { account: "globex", feature: "tokens", key: "late", amount: 426, at: "2027-01-03T10:00:00Z" };
  await dev.call("POST", "/v1/usage", { events: [late] });

  await trigger({ event: "subscription", account: "acme", quantity: 5 });
  for (const [day, amount] of TOKENS_BY_DAY.entries()) {
    await dev.setClock(`2027-01-${String(5 + day).padStart(2, "0")}T14:20:00Z`);
    const work = day % 3 ? { rate: "large", quantities: { input: amount / 10 } } : { rate: "small", quantities: { input: amount } };
    await put(`acme/spends/report-${day}`, { ...work, member: MEMBERS[day % MEMBERS.length], tags: { project: day % 2 ? "atlas" : MARKUP } });
    const clicks = { account: "acme", feature: "clicks", key: `clicks-${day}`, amount: 300 + ((day * 137) % 420) };
    await dev.call("POST", "/v1/usage", { events: [clicks] });
  }
  await dev.run("reporter");
  await put("acme/grants/welcome", { amount: 75_000, reason: "Onboarding", expires_at: "2027-03-01T00:00:00Z" });
  await put("acme/holds/job-481", { amount: 40_000, member: "ada", label: "Quarterly summary" });
  await put("acme/holds/job-482", { amount: 15_000, member: "grace", label: "Translate the help centre" });
  await dev.call("POST", "/v1/accounts/acme/holds/job-481/charge", { used: 31_200 });
  await trigger({ event: "pack", account: "initech" });
  await put("hooli/spends/everything", { amount: 10_000 });
  await dev.call("PATCH", "/v1/accounts/umbrella", { mode: "observe" });
  await put("umbrella/spends/too-much", { amount: 64_000 });
  await put("acme/spends/call", { feature: "voice", amount: 500, member: "grace" });
  await assert.rejects(put("acme/spends/another-call", { feature: "voice", amount: 120, member: "grace" }));
  await dev.call("PATCH", "/v1/accounts/acme", { spend_cap: { voice: 1_500 } }, { "tallyhold-on-behalf-of": MARKUP });
  await deliverPack(dev, "waiting", { customer: "cus_nameless" });
  for (const account of ["initech", "umbrella"]) await deliverPack(dev, account, { pack: "tokens_1m", account });

  await put(`${LONG_ID}/grants/${LONG_ID}`, { amount: 1e15, reason: LONG_ID });
  await put(`${LONG_ID}/spends/${LONG_ID}`, { amount: 4e14, member: LONG_ID });
  await put(`${LONG_ID}/holds/${LONG_ID}`, { amount: 3e14, member: LONG_ID, label: LONG_ID });
  await put("odd+id|1/holds/a=b", { amount: 10, label: MARKUP });
  await put("odd+id|1/grants/g", { amount: 10, reason: MARKUP });
  await dev.call("POST", "/v1/admin/keys", { name: MARKUP, role: "app" });
  await dev.deliverStripe("evt_markup", "customer.updated", { id: "cus_1", name: MARKUP });
  for (const name of ["apply", "sweeper", "outbox", "reconciler"]) await dev.run(name);
}
