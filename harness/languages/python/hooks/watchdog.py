"""Fails a test that hangs, so that the others still run and it can be tried again."""

from __future__ import annotations

import signal
import threading

from .report import OPTIONS

# The test may catch the error, or hang again as it cleans up.
_AGAIN_SECONDS = 10
_set_timer = signal.setitimer


def begin_test() -> None:
    """A project that has an alarm of its own keeps it."""
    is_free = signal.getsignal(signal.SIGALRM) in (signal.SIG_DFL, _interrupt)
    if OPTIONS["test_seconds"] and is_free and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGALRM, _interrupt)
        _set_timer(signal.ITIMER_REAL, OPTIONS["test_seconds"], _AGAIN_SECONDS)


def end_test() -> None:
    if OPTIONS["test_seconds"]:
        _set_timer(signal.ITIMER_REAL, 0)


def _interrupt(*_: object) -> None:
    raise TimeoutError(f"Querywright stopped this test, which seems to hang, after {OPTIONS['test_seconds']:.0f} s.")
