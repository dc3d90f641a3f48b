from math import inf

import httpx
import pytest

from support.checks import eventually

pytestmark = pytest.mark.anyio


@pytest.fixture
def failures():
    return []


@pytest.fixture
def make_recorder(connect, failures):
    def note(failure):
        failures.append((failure.event["key"], failure.code))

    return lambda **options: connect(retry_seconds=0.3).recorder(
        **{"flush_seconds": 600, "on_failure": note, **options}
    )


async def test_a_full_batch_goes_at_once_and_closing_sends_the_rest(make_recorder, account, proxy, stored):
    recorder = make_recorder(batch_size=10)
    for _ in range(10):
        recorder.record(account, "clicks")
    await eventually(lambda: stored.clicks() == 10)
    for _ in range(25):
        recorder.record(account, "clicks")
    assert await recorder.aclose() == []
    assert max(len(request.body["events"]) for request in proxy.seen()) == 10
    assert stored.clicks() == 35
    with pytest.raises(RuntimeError, match="closed"):
        recorder.record(account, "clicks")


async def test_a_short_batch_goes_after_flush_seconds(make_recorder, account, stored):
    make_recorder(flush_seconds=0.05).record(account, "clicks", 3)
    await eventually(lambda: stored.clicks() == 3)


async def test_closing_the_client_flushes_its_recorders(tally, account, stored):
    tally.recorder(flush_seconds=600).record(account, "clicks")
    await tally.aclose()
    assert stored.clicks() == 1


async def test_a_lost_reply_counts_nothing_twice(make_recorder, account, proxy, stored):
    proxy.spoil("usage", lose=True)
    recorder = make_recorder()
    recorder.record(account, "clicks")
    await recorder.flush()
    assert await recorder.aclose() == []
    assert (len(proxy.seen()), stored.clicks()) == (2, 1)


async def test_a_rejected_event_is_reported_and_stops_no_other(make_recorder, account, failures, stored):
    recorder = make_recorder()
    recorder.record(account, "clikcs", key="typo")
    recorder.record(account, "clicks")
    for name, bad in {"amount": 0, "key": "a b"}.items():
        with pytest.raises(ValueError, match=name):
            recorder.record(account, "clicks", **{name: bad})
    assert await recorder.aclose() == []
    assert (failures, stored.clicks()) == ([("typo", "unknown_feature")], 1)


async def test_events_outlast_an_outage(make_recorder, account, proxy, failures, stored):
    proxy.spoil("usage", cut=True, times=inf)
    recorder = make_recorder(flush_seconds=0.1)
    recorder.record(account, "clicks")
    assert await recorder.flush() is False
    proxy.rules.clear()
    await eventually(lambda: stored.clicks() == 1)
    assert (await recorder.aclose(), failures) == ([], [])


async def test_what_cannot_be_kept_or_sent_is_reported(make_recorder, direct, account, proxy, failures, stored):
    proxy.spoil("usage", reply=httpx.Response(503), times=inf)
    recorder = make_recorder(max_buffered=2)
    for key in "abc":
        recorder.record(account, "clicks", key=key)
    unsent = await recorder.aclose()
    assert failures == [("c", "buffer_full"), ("a", "unsent"), ("b", "unsent")]
    direct.record_usage(events=unsent)
    assert stored.clicks() == 2


async def test_a_batch_that_is_refused_whole_does_not_block_the_next(make_recorder, account, proxy, failures, stored):
    proxy.spoil("usage", reply=httpx.Response(413))
    recorder = make_recorder(batch_size=1)
    for key in "ab":
        recorder.record(account, "clicks", key=key)
    await recorder.flush()
    assert (failures, stored.clicks()) == ([("a", "unexpected_reply")], 1)
