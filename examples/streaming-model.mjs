// A streaming model endpoint that charges for each token it sends.
//
//   TALLYHOLD_URL=http://127.0.0.1:7878 TALLYHOLD_KEY=... node streaming-model.mjs
//   curl -N 'http://127.0.0.1:8080/?account=acme&tokens=50'
import { createServer } from "node:http";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import { LimitExceeded, Tallyhold } from "tallyhold";

const tally = new Tallyhold({ url: process.env.TALLYHOLD_URL, key: process.env.TALLYHOLD_KEY });
const WORDS = "hold first then work then settle".split(" ");

async function* standInModel(tokens, signal) {
  for (let sent = 0; sent < tokens; sent++) yield await sleep(10, `${WORDS[sent % WORDS.length]} `, { signal });
}

async function complete(request, response) {
  const query = new URL(request.url, "http://127.0.0.1").searchParams;
  // A real endpoint takes the account from its own sign-in, never from the caller.
  const account = query.get("account");
  const tokens = Number(query.get("tokens") ?? 50);
  if (!account || !Number.isSafeInteger(tokens)) return response.writeHead(400).end("give account and tokens\n");

  const hold = { feature: "tokens", amount: 100, at_least: 1, extend_by: 100 };
  const answer = await tally.meter(account, hold, (job) => standInModel(tokens, job.signal));
  // If the caller hangs up, the pipeline closes the answer, which settles at the tokens made so far.
  await pipeline(answer, response.writeHead(200, { "content-type": "text/plain" }));
}

const server = createServer((request, response) =>
  complete(request, response).catch((error) => {
    if (response.headersSent) return response.destroy();
    if (error instanceof LimitExceeded) return response.writeHead(402).end(`out of tokens until ${error.resets_at}\n`);
    console.error(error);
    response.writeHead(500).end();
  }),
);
server.listen(process.env.PORT ?? 8080, "127.0.0.1", () => {
  console.log(`listening on http://127.0.0.1:${server.address().port}`);
});
