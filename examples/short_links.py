"""A short-link service that counts clicks, and takes back those of a visitor found to be a bot.

TALLYHOLD_URL=http://127.0.0.1:7878 TALLYHOLD_KEY=... python short_links.py
curl -i -A crawler http://127.0.0.1:8081/docs
curl -X POST http://127.0.0.1:8081/bots/crawler
"""

import os
import signal
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

from tallyhold import Tallyhold

# Each link has an owner, who pays for its clicks, and a target.
LINKS = {"/docs": ("acme", "https://example.com/docs")}

tally = Tallyhold(os.environ["TALLYHOLD_URL"], os.environ["TALLYHOLD_KEY"])
recorder = tally.recorder()
clicks_by_visitor: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path not in LINKS:
            return self.send_error(404)
        account, target = LINKS[self.path]
        # This only queues the click, so the redirect never waits for billing.
        key = recorder.record(account, "clicks")
        clicks_by_visitor[self.headers.get("user-agent", "")].append((account, key))
        self.send_response(302)
        self.send_header("location", target)
        self.end_headers()

    def do_POST(self) -> None:
        # A real service keeps this route to its own staff.
        if not self.path.startswith("/bots/"):
            return self.send_error(404)
        # A click must be in the ledger before it can be corrected.
        if not recorder.flush():
            return self.send_error(503)
        for account, key in clicks_by_visitor[unquote(self.path.removeprefix("/bots/"))]:
            # The key comes from the click, so reporting a bot twice takes nothing back twice.
            tally.correct(account, f"bot-{key}", of=f"usage:{key}", reason="clicked by a bot")
        self.send_response(204)
        self.end_headers()


# Stopping the service leaves the block below, which sends the clicks that are still queued.
signal.signal(signal.SIGTERM, signal.default_int_handler)
with suppress(KeyboardInterrupt), tally, HTTPServer(("127.0.0.1", int(os.getenv("PORT", 8081))), Handler) as server:
    print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
