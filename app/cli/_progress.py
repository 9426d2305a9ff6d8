"""What the long-running commands share."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness import Progress


def show_progress(progress: "Progress") -> None:
    from harness.report.tables import printable

    print(f"[{progress.stage}] {printable(progress.message)}", file=sys.stderr, flush=True)
