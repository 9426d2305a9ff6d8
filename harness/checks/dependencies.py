"""A patch's change to dependencies, which no check installs."""

from collections.abc import Iterator

from harness.checks.trial import Result, Trial
from harness.core.text import listed
from harness.project.dependencies import is_dependency_file

_OTHER_LANGUAGES = ("package.json", "package-lock.json", "go.mod", "Gemfile", "Cargo.toml")


def check_dependencies(trial: Trial) -> Iterator[Result]:
    if manifests := [
        path for path in trial.change.paths if is_dependency_file(path) or path.endswith(_OTHER_LANGUAGES)
    ]:
        yield Result(gaps=[f"The patch changes {listed(manifests)}. The checks ran with the base's dependencies."])
