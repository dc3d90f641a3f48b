"""What the client raises. Each passes its arguments on, so that task queues can pickle it."""

from typing import Literal

from .wire import Problem

StopReason = Literal["capped", "refused", "expired", "ended", "unavailable", "abandoned"]

_STOP_REASONS: dict[StopReason, str] = {
    "capped": "it needs more than its hold may grow to",
    "refused": "the limit has no room to extend its hold",
    "expired": "its lease ran out",
    "ended": "its hold has been settled",
    "unavailable": "its hold could not be extended",
    "abandoned": "nobody reads its stream",
}


class TallyholdError(Exception):
    pass


class Unreachable(TallyholdError):
    """No reply came. The request may have been stored, and is safe to send again."""


class ApiError(TallyholdError):
    """The server answered with an error."""

    def __init__(self, problem: Problem, retry_after: float | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.status = problem["status"]
        self.code = problem["code"]
        self.detail = problem["detail"]
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}"


class LimitExceeded(ApiError):
    """`scope` says whose limit ran out: the account's or the member's."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.needed = problem["needed"]
        self.available = problem["available"]
        self.scope = problem["scope"]
        self.resets_at = problem["resets_at"]


class HoldEnded(ApiError):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.hold = problem["hold"]


class WorkStopped(TallyholdError):
    """No hold covers more work. For `refused`, `cause` is the `LimitExceeded`."""

    def __init__(self, reason: StopReason, cause: Exception | None = None) -> None:
        super().__init__(reason, cause)
        self.reason = reason
        self.cause = self.__cause__ = cause

    def __str__(self) -> str:
        return f"the work must stop: {_STOP_REASONS[self.reason]}"


class Unsettled(TallyholdError):
    """A settle never got through, so the hold will expire at the last total that did."""

    def __init__(self, account: str, key: str, used: int, cause: Exception) -> None:
        super().__init__(account, key, used, cause)
        self.account = account
        self.key = key
        self.used = used
        self.cause = self.__cause__ = cause

    def __str__(self) -> str:
        return f"hold {self.key} of account {self.account} could not be settled at {self.used}: {self.cause}"
