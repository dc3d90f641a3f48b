import sys
from datetime import UTC, datetime, timedelta

import httpx

from support.process import running


def test_the_link_service_counts_clicks_and_takes_back_a_bots(dev, direct):
    direct.update_account("acme", cycle_anchor=datetime.now(UTC) - timedelta(days=10))
    with (
        running(sys.executable, "examples/short_links.py", PORT="0", **dev.env) as service,
        httpx.Client(base_url=service.url, timeout=30) as http,
    ):
        for visitor in ["ann", "crawler", "crawler", "bob", "crawler"]:
            assert http.get("/docs", headers={"user-agent": visitor}).status_code == 302
        for _ in range(2):
            assert http.post("/bots/crawler").status_code == 204
        assert direct.get_account("acme")["features"]["clicks"]["used"] == 2

        # This click is still queued when the service is told to stop.
        http.get("/docs")
        service.terminate()
        assert service.wait(30) == 0
    entries = direct.list_ledger("acme", feature="clicks")["data"]
    assert sorted(entry["used"] for entry in entries) == [-1] * 3 + [1] * 6
