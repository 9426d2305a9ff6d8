"""What the long-running commands share."""

import signal
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness import Progress


def show_progress(progress: "Progress") -> None:
    from harness.report.tables import printable

    print(f"[{progress.stage}] {printable(progress.message)}", file=sys.stderr, flush=True)


def stop_on_sigterm() -> None:
    """As on Ctrl-C, so that servers and temporary folders are cleaned up."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
