import asyncio

import anyio
import pytest

from support.checks import eventually, has

pytestmark = pytest.mark.anyio


async def work(tally, account):
    async with tally.hold(account, feature="tokens", amount=100, report_seconds=0.01) as job:
        await job.use(25)
        await asyncio.sleep(60)


async def test_a_cancelled_task_settles_first(async_tally, account, proxy, stored):
    task = asyncio.create_task(work(async_tally, account))
    await eventually(lambda: proxy.seen("charge$"))
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert has(stored.hold(), status="failed", used=25)


async def test_a_settle_outlives_repeated_cancellation_and_closing_waits_for_it(async_tally, account, proxy, stored):
    proxy.spoil("settle$", cut=True, times=2)
    # As in Starlette, where a cancelled scope cancels every later await too.
    async with anyio.create_task_group() as group:
        group.start_soon(work, async_tally, account)
        await eventually(lambda: proxy.seen("charge$"))
        group.cancel_scope.cancel()
    await async_tally.aclose()
    assert has(stored.hold(), status="failed", used=25)


async def test_cancelling_during_the_reserve_releases_it(async_tally, account, proxy, stored):
    proxy.spoil("^PUT", delay=30)
    task = asyncio.create_task(work(async_tally, account))
    await eventually(lambda: stored.tokens()["held"] == 100)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert has(stored.tokens(), used=0, held=0)
