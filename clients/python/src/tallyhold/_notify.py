"""Reports failures that have no caller to be raised to."""

import logging
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger("tallyhold")


def notify(listener: Callable[[T], object] | None, failure: T) -> None:
    if listener is None:
        log.error("%s", failure)
        return
    try:
        listener(failure)
    except Exception:
        log.exception("a listener raised on: %s", failure)
