import asyncio
import time


def has(actual, **expected):
    assert {name: actual[name] for name in expected} == expected
    return True


async def eventually(condition):
    deadline = time.monotonic() + 15
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.02)


class Stored:
    """What the server really holds for an account."""

    def __init__(self, direct, account):
        self._direct, self._account = direct, account

    def tokens(self):
        return self._direct.get_account(self._account)["features"]["tokens"]

    def clicks(self):
        return self._direct.get_account(self._account)["features"]["clicks"]["used"]

    def hold(self):
        (hold,) = self._direct.list_holds(self._account)["data"]
        return hold
