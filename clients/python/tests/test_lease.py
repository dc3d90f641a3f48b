import asyncio
import sys
import time
from math import inf
from pathlib import Path

import httpx
import pytest

from tallyhold import WorkStopped

from support.checks import eventually, has
from support.process import running

pytestmark = pytest.mark.anyio
REQUEST = {"feature": "tokens", "amount": 100}


async def stop_of(hold, first_step):
    try:
        async with hold as job:
            await first_step(job)
            await eventually(job.stopped.is_set)
            job.check()
    except WorkStopped as stop:
        return stop.reason


async def test_silent_work_keeps_its_lease_also_while_extending_is_rate_limited(tally, account, dev, proxy, stored):
    proxy.spoil("extend$", reply=httpx.Response(429, headers={"retry-after": "60"}))
    async with tally.hold(account, **REQUEST, lease_seconds=5, extend_by=500) as job:
        first = job.hold["lease_expires_at"]
        dev.advance(4)
        await eventually(lambda: job.hold["lease_expires_at"] != first)
        dev.sweep_after(4)
    assert has(stored.hold(), status="succeeded")
    assert len(proxy.seen("extend$")) == 1


async def test_a_swept_hold_stops_the_work_and_charge_overrun_charges_the_rest(tally, account, dev, stored):
    async def stall(job):
        dev.sweep_after(121)
        await job.use(40)

    assert await stop_of(tally.hold(account, **REQUEST, report_seconds=0.01, charge_overrun=True), stall) == "expired"
    assert has(stored.hold(), status="expired", used=40)


async def test_work_cut_off_from_the_server_stops_when_its_lease_runs_out(tally, account, proxy, stored):
    proxy.spoil("charge$", cut=True, times=inf)
    started = time.monotonic()
    assert await stop_of(tally.hold(account, **REQUEST, lease_seconds=5), lambda job: job.use(10)) == "expired"
    assert time.monotonic() - started >= 5
    assert len(proxy.seen("charge$")) < 15
    assert has(stored.hold(), status="failed", used=10)


async def test_a_lost_hold_interrupts_async_work_in_mid_wait(async_tally, direct, account):
    async def settle_elsewhere_and_wait(job):
        direct.settle(account, job.hold["key"])
        await job.use(1)
        await asyncio.sleep(15)
        pytest.fail("the wait was not interrupted")

    hold = async_tally.hold(account, **REQUEST, report_seconds=0.01)
    assert await stop_of(hold, settle_elsewhere_and_wait) == "ended"
    assert asyncio.current_task().cancelling() == 0


def test_a_killed_workers_hold_expires_at_the_last_total_it_sent(dev, account, stored):
    with running(sys.executable, Path(__file__).parent / "support/worker.py", account, **dev.env) as worker:
        worker.kill()
    assert has(stored.tokens(), held=500)
    dev.sweep_after(121)
    assert has(stored.hold(), status="expired", used=120, released=380)
    assert has(stored.tokens(), used=120, held=0)
