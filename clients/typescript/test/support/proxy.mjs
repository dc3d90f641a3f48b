import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

/**
 * A loopback proxy that notes requests and spoils chosen ones. A fault is `cut` (never forwarded),
 * `lose` (forwarded, and the reply dropped), `{ delay }` (the reply held back) or `{ status, headers, body }`.
 */
export async function startProxy(target) {
  const requests = [];
  const rules = [];
  const server = createServer(async (request, response) => {
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    const line = `${request.method} ${request.url}`;
    requests.push({ line, body: body && JSON.parse(body), at: performance.now() / 1000 });
    const fault = rules.find((rule) => rule.pattern.test(line) && rule.times-- > 0)?.fault;
    if (fault === "cut") return response.destroy();
    if (fault?.status) return response.writeHead(fault.status, fault.headers).end(fault.body);

    const headers = { authorization: request.headers.authorization, accept: request.headers.accept };
    const reply = await fetch(target + request.url, { method: request.method, headers, body: body || undefined });
    const content = await reply.text();
    if (fault === "lose") return response.destroy();
    if (fault?.delay) await sleep(fault.delay * 1000, undefined, { ref: false });
    response.writeHead(reply.status, Object.fromEntries(reply.headers)).end(content);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    seen: (pattern = /./) => requests.filter(({ line }) => pattern.test(line)),
    spoil: (pattern, fault, times = 1) => rules.push({ pattern, fault, times }),
    heal: () => rules.splice(0),
    stop: () => server.close().closeAllConnections(),
  };
}
