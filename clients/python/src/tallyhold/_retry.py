"""Which failures pass, and how long to wait for that."""

import random

from .errors import ApiError, Unreachable

_TRANSIENT_STATUSES = (408, 429, 502, 503, 504)


def is_transient(error: BaseException) -> bool:
    return isinstance(error, Unreachable) or (isinstance(error, ApiError) and error.status in _TRANSIENT_STATUSES)


def retry_after(error: BaseException | None) -> float:
    return (error.retry_after or 0) if isinstance(error, ApiError) else 0


def backoff(error: BaseException, failures: int) -> float:
    """Jitter keeps callers that failed together from returning together."""
    return retry_after(error) + min(2, 0.05 * (1 << min(failures, 6))) * random.uniform(0.5, 1)
