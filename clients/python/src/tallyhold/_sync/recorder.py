"""Sends usage in batches from a thread."""

import threading
from typing import Self, Unpack

from .._buffer import RecorderOptions, UsageBuffer
from ..wire import UsageEvent
from .routes import Routes


class Recorder(UsageBuffer):
    def __init__(self, routes: Routes, **options: Unpack[RecorderOptions]) -> None:
        self._wake = threading.Event()
        super().__init__(self._wake.set, **options)
        self._routes = routes
        self._sending = threading.Lock()
        threading.Thread(target=self._flush_regularly, name="tallyhold-recorder", daemon=True).start()

    def flush(self) -> bool:
        """Sends what is queued. False means that the server could not take it all; the rest stays queued."""
        with self._sending:
            return self._drain()

    def close(self) -> list[UsageEvent]:
        """Flushes, and returns the events that could not be sent."""
        self._stop_accepting()
        self._wake.set()
        with self._sending:
            try:
                self._drain()
            finally:
                unsent = self._give_up()
        return unsent

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _drain(self) -> bool:
        for batch in self._batches():
            try:
                results = self._routes.record_usage(events=batch)["results"]
            except Exception as error:
                if not self._drop_if_unreadable(batch, error):
                    return False
            else:
                self._answered(batch, results)
        return True

    def _flush_regularly(self) -> None:
        while not self._is_closed:
            self._wake.wait(self._seconds_to_flush())
            self._wake.clear()
            if not self._is_closed:
                self.flush()
