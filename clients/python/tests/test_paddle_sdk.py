"""The signatures, and the stand-in Paddle's payloads and API, against Paddle's own package."""

import inspect
import json
import os
import subprocess
import time
from dataclasses import fields
from types import SimpleNamespace

import httpx
import pytest
from paddle_billing.Entities import Collections
from paddle_billing.Entities.Notifications import NotificationEvent
from paddle_billing.Notifications import PaddleSignature, Secret, Verifier
from paddle_billing.Notifications.Entities.UndefinedEntity import UndefinedEntity
from paddle_billing.Resources.Addresses.Operations import CreateAddress
from paddle_billing.Resources.Adjustments.Operations import CreateAdjustment
from paddle_billing.Resources.Customers.Operations import CreateCustomer, ListCustomers, UpdateCustomer
from paddle_billing.Resources.Events.Operations import ListEvents
from paddle_billing.Resources.Prices.Operations import ListPrices
from paddle_billing.Resources.Shared.Operations import Pager
from paddle_billing.Resources.Subscriptions.Operations import CancelSubscription, ListSubscriptions
from paddle_billing.Resources.Transactions.Operations import CreateTransaction, ListTransactions

from support.process import running

SECRET, API_KEY = "pdl_ntfset_stand_in", "pdl_sdbx_apikey_stand_in"
CATALOG = """
default_plan = "free"
features.tokens = { kind = "gated" }
plans.free = {}
plans.pro = { rank = 1, limits = { tokens = 1_000 }, per_seat = ["tokens"], paddle = ["pri_pro"] }
addons.boost = { limits = { tokens = 5 }, paddle = ["pri_boost"] }
packs.refill = { feature = "tokens", amount = 500, paddle = ["pro_refill"] }
"""
# Each command, and the account's payment state, limit and credits after it.
LIFE = {
    "trigger subscription acme --quantity 2": ("ok", 2_000, 0),
    "trigger addon acme --quantity 3": ("ok", 2_015, 0),
    "trigger payment-failed acme": ("past_due", 2_015, 0),
    "trigger payment acme": ("ok", 2_015, 0),
    "trigger pack acme --quantity 2": ("ok", 2_015, 1_000),
    "trigger refund acme --percent 20": ("ok", 2_015, 800),
    "trigger refund acme --percent 50": ("ok", 2_015, 500),
    "trigger addon acme --quantity 0": ("ok", 2_000, 500),
    "account acme --sync": ("ok", 2_000, 500),
    "import paddle": ("ok", 2_000, 500),
    "doctor": ("ok", 2_000, 500),
    "verify --only paddle --wait-seconds 60": ("ok", 2_000, 500),
    "trigger cancel acme": ("ok", 0, 500),
}


@pytest.fixture(scope="module")
def seller(tmp_path_factory):
    """`tallyhold dev` on a catalog that sells through Paddle alone, after one customer's life."""
    folder, binary = tmp_path_factory.mktemp("paddle"), os.environ["TALLYHOLD_BIN"]
    (folder / "t.toml").write_text(CATALOG)
    flags = ["--port", "0", "--data", folder / "data", "--config", folder / "t.toml", "--stand-ins"]
    with running(binary, "dev", *flags, TALLYHOLD_ADMIN_KEY="dev") as dev:
        env, seen = {"TALLYHOLD_URL": dev.url, "TALLYHOLD_KEY": "dev", "PADDLE_API_KEY": API_KEY}, {}
        for command in LIFE:
            subprocess.run([binary, *command.split()], env=env, cwd=folder, check=True)
            view = httpx.get(f"{dev.url}/v1/accounts/acme", headers={"authorization": "Bearer dev"}).json()
            seen[command] = (
                view["payment"],
                view["features"]["tokens"]["limit"],
                view["features"]["tokens"]["credits"],
            )
        yield SimpleNamespace(url=dev.url, seen=seen, **json.loads((folder / "data/stand-ins.json").read_text())[2])


def test_the_account_follows_each_command(seller):
    assert seller.seen == LIFE


def test_paddle_accepts_the_stand_ins_signatures(seller):
    assert len(seller.deliveries) >= 9
    for body, signature in seller.deliveries:
        request = SimpleNamespace(headers={"Paddle-Signature": signature}, body=body.encode())
        assert Verifier().verify(request, Secret(SECRET), verify_time_drift=False)
        assert not Verifier().verify(request, Secret("another"), verify_time_drift=False)


def test_the_server_accepts_paddles_signatures(seller):
    body, now = json.dumps({"event_id": "evt_é", "event_type": "payout.paid"}, ensure_ascii=False), int(time.time())
    for secret, status in ((SECRET, 200), ("another", 401)):
        digest = PaddleSignature.calculate_hmac(secret, f"{now}:{body}".encode()).hexdigest()
        headers = {"Paddle-Signature": f"ts={now};h1={digest}"}
        assert httpx.post(f"{seller.url}/webhooks/paddle", content=body, headers=headers).status_code == status


def test_paddle_reads_every_event(seller):
    events = [{"notification_id": "ntf", **event} for event in seller.objects["events"].values()]
    kinds = {type(NotificationEvent.from_dict(event).data).__name__ for event in events}
    assert kinds == {"SubscriptionCreated", "Subscription", "Transaction", "Adjustment"}
    # It only logs a field that is missing.
    del events[0]["data"]["customer_id"]
    assert isinstance(NotificationEvent.from_dict(events[0]).data, UndefinedEntity)


@pytest.mark.parametrize("kind", ["Subscription", "Transaction", "Adjustment", "Customer", "Price"])
def test_paddle_reads_the_stand_ins_lists(seller, kind):
    name = f"{kind.lower()}s"
    listed = httpx.get(f"{seller.url}/dev/paddle/{name}", headers={"authorization": f"Bearer {API_KEY}"}).json()["data"]
    read = getattr(Collections, f"{kind}Collection").from_list(listed)
    assert [it.id for it in read] == sorted(seller.objects[name], reverse=True)


def test_paddle_knows_every_field_that_is_sent(seller):
    def filters(operation):
        return inspect.getsource(operation.get_parameters) + inspect.getsource(Pager.get_parameters)

    def body(operation):
        return json.dumps([field.name for field in fields(operation)])

    known = {
        "GET /subscriptions": filters(ListSubscriptions),
        "GET /transactions": filters(ListTransactions),
        "GET /customers": filters(ListCustomers),
        "GET /prices": filters(ListPrices),
        "GET /events": filters(ListEvents),
        "POST /customers": body(CreateCustomer),
        "PATCH /customers/_": body(UpdateCustomer),
        "POST /customers/_/addresses": body(CreateAddress),
        "POST /transactions": body(CreateTransaction),
        "POST /adjustments": body(CreateAdjustment),
        "POST /subscriptions/_/cancel": body(CancelSubscription),
    }
    sent = [(f"{method} {path}", field) for method, path, field in seller.requests if field]
    assert {route for route, _ in sent} == set(known)
    assert [(route, field) for route, field in sent if f'"{field}"' not in known[route]] == []
