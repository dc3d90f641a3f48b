// A chat with a usage bar. It needs a catalog with a rate for the model, as the recipe dollar-pool has:
//   npm install openai git+file:///path/to/tallyhold
//   TALLYHOLD_URL=… TALLYHOLD_KEY=… OPENAI_API_KEY=… node chat.mjs
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import OpenAI from "openai";
import { refusalIn, Tallyhold } from "tallyhold";
import { gateOpenAI } from "tallyhold/openai";

const { TALLYHOLD_URL, TALLYHOLD_KEY, FEATURE = "usage", MODEL = "gpt-5", PORT = 3000 } = process.env;
const tally = new Tallyhold({ url: TALLYHOLD_URL, key: TALLYHOLD_KEY });
const openai = new OpenAI();

const PAGE = `<!doctype html><meta charset="utf-8"><title>Chat</title>
<progress id="bar" value="0"></progress> <span id="left"></span>
<pre id="log" style="white-space: pre-wrap"></pre>
<form id="form"><input id="question" aria-label="Question" required> <button>Send</button></form>
<script type="module">
  async function showUsage() {
    const { used, available, unit = "", decimals = 0 } = await (await fetch("/usage" + location.search)).json();
    bar.value = available === null ? 0 : used / (used + available || 1);
    left.textContent = available === null ? "no limit" : available / 10 ** decimals + " " + unit + " left";
  }
  form.onsubmit = async (event) => {
    event.preventDefault();
    log.append("> " + question.value + "\\n");
    const answer = await fetch("/chat" + location.search, { method: "POST", body: question.value });
    form.reset();
    await answer.body.pipeThrough(new TextDecoderStream()).pipeTo(new WritableStream({ write: (it) => log.append(it) }));
    log.append("\\n");
    await showUsage();
  };
  await showUsage();
</script>`;

async function chat(account, question, response) {
  const hungUp = new AbortController();
  response.on("close", () => hungUp.abort());
  const gated = gateOpenAI(openai, { tally, account, min_output_tokens: 50 });
  const messages = [{ role: "user", content: question }];
  const request = { model: MODEL, messages, max_completion_tokens: 2000, stream: true };
  const chunks = await gated.chat.completions.create(request, { signal: hungUp.signal });
  response.writeHead(200, { "content-type": "text/plain; charset=utf-8" });
  for await (const chunk of chunks) response.write(chunk.choices[0].delta.content ?? "");
  response.end();
}

const server = createServer(async (request, response) => {
  const url = new URL(request.url, "http://localhost");
  // A real app takes the account from its own session.
  const account = url.searchParams.get("account") ?? "acme";
  try {
    if (url.pathname === "/chat") await chat(account, await text(request), response);
    else if (url.pathname === "/usage")
      response.end(JSON.stringify((await tally.getAccount(account)).features[FEATURE]));
    else response.writeHead(200, { "content-type": "text/html" }).end(PAGE);
  } catch (error) {
    const refusal = refusalIn(error);
    if (!refusal) console.error(error);
    if (response.headersSent) response.destroy();
    else
      response.writeHead(refusal?.status ?? 502).end(refusal ? `Out of usage until ${refusal.resets_at}` : "It failed");
  }
});
await once(server.listen(PORT, "127.0.0.1"), "listening");
console.log(`listening on http://127.0.0.1:${server.address().port}`);
