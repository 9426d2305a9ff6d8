"""How many data sets replay tries in a second, and what share of a review that takes.

    python -m benchmarks.replay [--base REF] [FOLDER ...]

Each folder is a repository whose working tree differs from REF. Without any, the stacks of the tests are measured.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from harness.evidence.replay.search import DATA_SETS, ReplaySearch
from harness.review import review_change
from tests.replay import stacks
from tests.support import write_files

_HARMLESS_EDITS = {
    "psycopg": (stacks.PSYCOPG, "desk.py", "[title for (title,) in rows]", "[row[0] for row in rows]"),
    "Django": (stacks.DJANGO, "shop/views.py", 'filter(state="in")', 'exclude(state="out")'),
    "Flask": (stacks.FLASK, "web.py", "Our books", "Books"),
    "FastAPI": (stacks.FASTAPI, "api.py", "if not copies", "if copies in (0, None)"),
    "SQLAlchemy": (stacks.SQLALCHEMY, "store.py", "max(locked.copies - 1, 0)", "max(0, locked.copies - 1)"),
}


def _stacks(parent: Path) -> Iterator[Path]:
    for name, (files, path, old, new) in _HARMLESS_EDITS.items():
        root = write_files(parent / name, files)
        git = ["git", "-C", root, "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "base"]):
            subprocess.run([*git, *words], check=True)
        yield write_files(root, {path: files[path].replace(old, new)})


def measure(root: Path, base: str) -> None:
    search, took = ReplaySearch._search, []

    def timed(self: ReplaySearch) -> None:
        started = time.monotonic()
        search(self)
        took.append(time.monotonic() - started)

    started = time.monotonic()
    with mock.patch.object(ReplaySearch, "_search", timed):
        result = review_change(root, base)
    whole, rates = time.monotonic() - started, ", ".join(f"{DATA_SETS / each:.0f}" for each in took) or "no"
    share = f"{sum(took) / whole:.0%} of a review of {whole:.0f} s"
    print(f"{root.name}: {rates} data sets a second, {share} ({result.status})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--base", default="HEAD")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for folder in options.folders or _stacks(Path(scratch)):
            measure(folder, options.base)
