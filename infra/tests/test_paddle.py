"""A Paddle seller's first day: `tallyhold setup`, and the real functions under their roles."""

import hmac
import json
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from harness import STACK, stand_in
from harness.template import Template
from harness.world import World

API_KEY = "pdl_sdbx_apikey_stand_in"
CATALOG = """
default_plan = "free"
features.tokens = { kind = "gated" }
plans.free = {}
plans.pro = { limits = { tokens = 500 }, paddle = ["pri_pro"] }
packs.small = { feature = "tokens", amount = 100, paddle = ["pro_small"] }

[providers.paddle]
webhook_secrets = ["PADDLE_WEBHOOK_SECRET"]
api_key = "PADDLE_API_KEY"
api_url = "http://127.0.0.1:1/dev/paddle"
"""


def at_paddle(address: str, path: str, body: Any = None) -> Any:
    with closing(HTTPConnection(address)) as connection:
        method, text = ("POST", json.dumps(body)) if body else ("GET", None)
        connection.request(method, f"/dev/paddle{path}", text, {"Authorization": f"Bearer {API_KEY}"})
        return json.load(connection.getresponse())["data"]


def test_setup_a_webhook_and_the_back_fill(tmp_path: Path) -> None:
    with stand_in.running(CATALOG, tmp_path) as address, closing(World(Template(), None, None, None)) as world:
        (tmp_path / "tallyhold.toml").write_text(CATALOG.replace("127.0.0.1:1", address))
        setup = world.tallyhold("setup", "--stack", STACK, "--yes", cwd=tmp_path, PADDLE_API_KEY=API_KEY)
        out, err = setup.communicate(timeout=300)
        assert (setup.returncode, "paddle price pro_small (pack small)" in out) == (0, True), out + err
        [destination] = at_paddle(address, "/notification-settings")
        secret = destination["endpoint_secret_key"]
        assert destination["destination"] == f"{world.api.url}/webhooks/paddle"
        assert world.secrets("WebhookSecret") == {"PADDLE_WEBHOOK_SECRET": secret}
        assert world.secrets("WorkerSecret") == {"PADDLE_API_KEY": API_KEY}
        assert secret not in out + err

        invoice = {
            "customer_id": "ctm_1",
            "custom_data": {"tallyhold_account": "acme"},
            "items": [{"price_id": "pri_pro", "quantity": 1}],
            "collection_mode": "manual",
            "billing_details": {"payment_terms": {"interval": "day", "frequency": 1}},
        }
        subscription = at_paddle(address, "/transactions", invoice)["subscription_id"]
        [created] = at_paddle(address, "/events?event_type=subscription.created")
        body, now = json.dumps(created), int(time.time())
        digest = hmac.new(secret.encode(), f"{now}:{body}".encode(), "sha256").hexdigest()
        world.restart()
        delivery = world.request("POST", "/webhooks/paddle", body, {"paddle-signature": f"ts={now};h1={digest}"})
        assert delivery.status == 200
        world.deliver_queue()
        assert world.plan_of("acme") == "pro"

        # Its webhook never comes.
        at_paddle(address, f"/subscriptions/{subscription}/cancel", {"effective_from": "immediately"})
        [(_, _, nightly)] = world.aws.started
        world.invoke("reconciler", nightly)
        world.deliver_queue()
        assert (world.plan_of("acme"), world.aws.denied) == ("free", set())
