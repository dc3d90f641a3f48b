"""Checks for mistakes that would otherwise surface later, in the background."""

import re

MAX_AMOUNT = 10**15
_ID = re.compile(r"[A-Za-z0-9._:@+|=~-]{1,200}")


def check_id(name: str, value: object) -> None:
    if not isinstance(value, str) or not _ID.fullmatch(value) or value in (".", ".."):
        raise ValueError(f"{name} must be 1 to 200 characters of A-Z a-z 0-9 . _ : @ + | = ~ -, and not . or ..")


def check_amount(name: str, value: object, least: int, most: int = MAX_AMOUNT) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or not least <= value <= most:
        raise ValueError(f"{name} must be an int from {least} to {most}, not {value!r}")


def check_seconds(name: str, value: float) -> None:
    if not 0 < value <= 86_400:
        raise ValueError(f"{name} must be above 0 and at most 86400, not {value!r}")
