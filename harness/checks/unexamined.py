"""Parts of a patch that running the tests does not cover."""

import re
from collections.abc import Iterator

from harness.checks.trial import Result, Trial
from harness.core.text import listed
from harness.sql.changes import is_migration

_DEPENDENCY_FILE = re.compile(
    r"(?:^|/)(?:(?:requirements|constraints)[^/]*(?:/[^/]+)?\.(?:txt|in)|pyproject\.toml|setup\.(?:py|cfg)|Pipfile"
    r"|[^/]+\.lock|package(?:-lock)?\.json|go\.mod|Gemfile|Cargo\.toml)$"
)


def check_unexamined(trial: Trial) -> Iterator[Result]:
    if migrations := [file.path for file in trial.production if is_migration(file.path)]:
        yield Result.skipped("migration rehearsal", f"{listed(migrations)} was not tried on tables that hold rows.")
    if manifests := [path for path in trial.change.paths if _DEPENDENCY_FILE.search(path)]:
        gap = f"The patch changes {listed(manifests)}. The checks ran with the base's dependencies."
        yield Result(gaps=[gap])
