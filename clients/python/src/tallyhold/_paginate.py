"""Walks a list across its pages."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import TypeVar

from .wire import Page

T = TypeVar("T")


def paginate(fetch_page: Callable[[str | None], Page[T]]) -> Iterator[T]:
    """Every item of a list: `paginate(lambda cursor: tally.list_ledger("acme", cursor=cursor))`."""
    cursor = None
    while True:
        page = fetch_page(cursor)
        yield from page["data"]
        if not (cursor := page["next_cursor"]):
            return


async def apaginate(fetch_page: Callable[[str | None], Awaitable[Page[T]]]) -> AsyncIterator[T]:
    cursor = None
    while True:
        page = await fetch_page(cursor)
        for item in page["data"]:
            yield item
        if not (cursor := page["next_cursor"]):
            return
