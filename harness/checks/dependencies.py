"""A patch's change to dependencies, which is installed only once a person has approved it."""

from collections.abc import Iterator

from harness.checks.trial import Result, Trial
from harness.core.text import listed
from harness.project.dependencies import is_dependency_file
from harness.workspace.change import Change

_OTHER_LANGUAGES = ("package.json", "package-lock.json", "go.mod", "Gemfile", "Cargo.toml")


def changed_manifests(change: Change) -> list[str]:
    return [path for path in change.paths if is_dependency_file(path) or path.endswith(_OTHER_LANGUAGES)]


def check_dependencies(trial: Trial) -> Iterator[Result]:
    if manifests := [path for path in changed_manifests(trial.change) if path not in trial.installed]:
        yield Result(gaps=[f"The patch changes {listed(manifests)}. The checks ran with the base's dependencies."])
    if installed := [path for path in trial.change.paths if path in trial.installed]:
        yield Result(gaps=[f"The patch changes {listed(installed)}. The checks ran with the patch's dependencies."])
