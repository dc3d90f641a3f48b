// Reports 120 tokens, then uses 30 that it has had no time to report, and waits to be killed.
import { setTimeout as sleep } from "node:timers/promises";
import { Tallyhold } from "tallyhold";

const tally = new Tallyhold({ url: process.env.TALLYHOLD_URL, key: process.env.TALLYHOLD_KEY });
await tally.hold(process.argv[2], { feature: "tokens", amount: 500, report_seconds: 2 }, async (job) => {
  await job.use(120);
  while (job.hold.used < 120) await sleep(5);
  await job.use(30);
  console.log("working");
  await sleep(60_000);
});
