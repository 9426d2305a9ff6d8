"""Keeps a deadline from outside the query."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PAUSE_SECONDS = 0.05


@contextmanager
def repeating_after(seconds: float, stop: Callable[[], None]) -> Iterator[None]:
    """Calls `stop` until the block is left, since a query may catch one attempt, or not have reached its server yet."""
    finished = threading.Event()

    def watch() -> None:
        pause = seconds
        while not finished.wait(pause):
            stop()
            pause = _PAUSE_SECONDS

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
