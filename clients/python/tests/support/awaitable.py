"""Gives the sync client the async one's shape, so that one test covers both."""

from contextlib import asynccontextmanager


class Awaitable:
    def __init__(self, inner):
        self._inner = inner

    def __getattr__(self, name):
        member = getattr(self._inner, "close" if name == "aclose" else name)
        if not callable(member) or name in ("record", "check"):
            return member

        async def call(*args, **kwargs):
            return member(*args, **kwargs)

        return call


class AwaitableClient(Awaitable):
    @asynccontextmanager
    async def hold(self, account, **options):
        with self._inner.hold(account, **options) as job:
            yield Awaitable(job)

    def recorder(self, **options):
        return Awaitable(self._inner.recorder(**options))
