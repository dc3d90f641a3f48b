"""A customer's whole life, walked on `tallyhold dev` and its stand-ins as a user would."""

import base64
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import httpx

from tallyhold import Tallyhold

from .process import running

SECRET = "whsec_" + base64.b64encode(os.urandom(32)).decode()
ADMIN_KEY = "dev"
CATALOG = """
default_plan = "free"
features.tokens = { kind = "gated", alerts = [80] }
plans.free = {}
plans.pro = { rank = 1, limits = { tokens = 1_000 }, stripe = ["price_pro"], kinde = ["pro"] }
packs.refill = { feature = "tokens", amount = 500, stripe = ["price_refill"] }
endpoints.app = { url = "http://127.0.0.1:PORT", secrets = ["NOTICE_SECRET"] }

[providers.stripe]
webhook_secrets = ["STRIPE_WEBHOOK_SECRET"]
api_key = "STRIPE_API_KEY"
automatic_tax = true
meters.tokens = { name = "tokens", bill = "all" }

[providers.kinde]
url = "https://example.kinde.com"
client_id = "id"
limits = { tokens = "tokens" }
client_secret = "KINDE_CLIENT_SECRET"
meters.tokens = { name = "tokens", bill = "all" }
"""


def walk(folder):
    heard = []

    class App(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append((self.rfile.read(int(self.headers["content-length"])), self.headers))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), App) as app:
        threading.Thread(target=app.serve_forever, daemon=True).start()
        (folder / "t.toml").write_text(CATALOG.replace("PORT", str(app.server_port)))
        flags = ["--port", "0", "--data", folder / "data", "--config", folder / "t.toml", "--stand-ins"]
        with running(
            os.environ["TALLYHOLD_BIN"], "dev", *flags, TALLYHOLD_ADMIN_KEY=ADMIN_KEY, NOTICE_SECRET=SECRET
        ) as dev:
            seen = live(dev.url)
        app.shutdown()
    stripe, kinde, _ = json.loads((folder / "data/stand-ins.json").read_text())
    return SimpleNamespace(notices=heard, stripe=stripe, kinde=kinde, **seen)


def live(url):
    def command(words):
        env = {"TALLYHOLD_URL": url, "TALLYHOLD_KEY": ADMIN_KEY}
        return subprocess.run(
            [os.environ["TALLYHOLD_BIN"], *words.split()], env=env, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def run(*functions):
        for function in functions:
            httpx.post(f"{url}/dev/run/{function}", headers={"authorization": f"Bearer {ADMIN_KEY}"}).raise_for_status()

    credits = []
    with Tallyhold(url, ADMIN_KEY) as tally:

        def look():
            run("apply", "outbox", "apply")
            credits.append(tally.get_account("acme")["features"]["tokens"]["credits"])

        for offer in ({"plan": "pro"}, {"pack": "refill"}):
            page = tally.create_checkout(
                "acme", success_url="https://example.com", cancel_url="https://example.com", **offer
            )["url"]
            assert "<button" in httpx.get(page).text
            assert httpx.post(page).is_redirect
            look()
        assert httpx.get(tally.create_portal("acme", return_url="https://example.com")["url"]).is_success
        tally.update_account("acme", top_up={"pack": "refill", "below": 100, "max_per_cycle": 2})
        tally.spend("acme", "job", feature="tokens", amount=1_450)
        look()
        command("trigger refund acme")
        look()
        command("trigger subscription other --provider kinde --plan pro")
        run("apply")
        tally.spend("other", "job", feature="tokens", amount=5)
    run("reporter", "reconciler", "outbox")
    command("account acme --sync")
    command("doctor")
    command("trigger cancel acme")
    login = {"client_id": "stand-in", "client_secret": "stand-in-client-secret"}
    token = httpx.post(f"{url}/dev/kinde/oauth2/token", data=login).json()["access_token"]
    asked = {"params": {"customer_id": "customer_other"}, "headers": {"authorization": f"Bearer {token}"}}
    answers = {
        it: httpx.get(f"{url}/dev/kinde/api/v1/billing/{it}", **asked).json() for it in ("agreements", "entitlements")
    }
    return {"credits": credits, "shown": command("account acme"), "kinde_answers": answers}
