"""A patch's change to dependencies, which no check installs."""

import re
from collections.abc import Iterator

from harness.checks.trial import Result, Trial
from harness.core.text import listed

_DEPENDENCY_FILE = re.compile(
    r"(?:^|/)(?:(?:requirements|constraints)[^/]*(?:/[^/]+)?\.(?:txt|in)|pyproject\.toml|setup\.(?:py|cfg)|Pipfile"
    r"|[^/]+\.lock|package(?:-lock)?\.json|go\.mod|Gemfile|Cargo\.toml)$"
)


def check_dependencies(trial: Trial) -> Iterator[Result]:
    if manifests := [path for path in trial.change.paths if _DEPENDENCY_FILE.search(path)]:
        yield Result(gaps=[f"The patch changes {listed(manifests)}. The checks ran with the base's dependencies."])
