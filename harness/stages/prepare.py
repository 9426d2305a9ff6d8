"""Everything that has to stand before the round's clock starts."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.checks.suite.runner import Suite
from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.core.trace import Trace
from harness.project import Config, Project, detect_projects, open_workshop, read_config
from harness.project.config import FILE_NAME as CONFIG_FILE
from harness.workspace.cache import Cache
from harness.workspace.checkout import Checkout
from harness.workspace.sandbox import Sandbox
from harness.workspace.scratch import scratch_folder, sweep_abandoned
from harness.workspace.tree import Tree

_BASELINES_SHARE_OF_TIME = 0.2
_SCHEMAS_SHARE_OF_TIME = 0.4


@dataclass(frozen=True)
class Survey:
    """What the repository's files say, before anything is run."""

    checkout: Checkout
    config: Config
    projects: Sequence[Project]


def survey(checkout: Checkout, configured_by: Tree | None = None) -> Survey:
    """The configuration is the base's, unless a person's own change brings one."""
    with scratch_folder() as root:
        (checkout.base.with_files_of(configured_by, [CONFIG_FILE]) if configured_by else checkout.base).write_to(root)
        config = read_config(root)
        return Survey(checkout, config, detect_projects(root, config))


def scope_paths(source: Path, scope: Sequence[str | Path]) -> list[str]:
    """The scope as paths from the repository's root."""
    paths = [(source / path).resolve() for path in scope]
    for given, path in zip(scope, paths, strict=True):
        if not path.is_relative_to(source) or not path.parent.exists():
            raise QuerywrightError(
                f"The scope {given} is not in {source}. Give --scope a path from the repository's root."
            )
    return [str(path.relative_to(source)) for path in paths]


@contextmanager
def open_suites(
    found: Survey, settings: Settings, sandbox: Sandbox, trace: Trace, seconds: float
) -> Iterator[list[Suite]]:
    """Provide each project's environment and databases, and start its baseline."""
    sweep_abandoned()
    progress = functools.partial(trace.progress, "prepare")
    with ExitStack() as stack:
        stack.callback(Cache(settings.cache_folder).prune)
        suites = []
        for project in found.projects:
            progress("Preparing the project" + ("" if project.path == "." else f" in {project.path}"))
            workshop = stack.enter_context(
                open_workshop(project, found.checkout, found.config, settings, sandbox, progress)
            )
            suites.append(stack.enter_context(closing(Suite(workshop, allow_stand_ins=found.config.stand_in_modules))))
        for suite in suites:
            suite.workshop.migrate_seconds = seconds * _SCHEMAS_SHARE_OF_TIME
            suite.start_baseline(seconds * _BASELINES_SHARE_OF_TIME)
        yield suites
