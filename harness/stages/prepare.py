"""Detects the projects and provides their environments and databases, before the budget's clock starts."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.checks.suite.runner import Suite
from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.core.trace import Trace
from harness.languages.registry import is_dependency_file
from harness.project import Config, Project, SetupError, detect_projects, prepare_project, read_config
from harness.project.config import FILE_NAME as CONFIG_FILE
from harness.project.config import config_in
from harness.project.environment import Environment, PatchedEnvironment
from harness.project.provider import environment_key, installs_from, open_environment
from harness.workspace.cache import Cache
from harness.workspace.change import Change
from harness.workspace.checkout import Checkout
from harness.workspace.copies import fresh_copy
from harness.workspace.history import tree_at
from harness.workspace.sandbox import Sandbox
from harness.workspace.scratch import sweep_abandoned
from harness.workspace.tree import SYMLINK, Tree

_BASELINES_SHARE_OF_TIME = 0.2
_SCHEMAS_SHARE_OF_TIME = 0.4


@dataclass(frozen=True)
class Survey:
    """What the repository's files say, before anything is run."""

    checkout: Checkout
    config: Config
    projects: Sequence[Project]
    configured_by: Tree | None = None
    environments: Mapping[str, Environment] = field(default_factory=dict)
    """By the project's path, once `with_environments` has provided them."""
    patched_environments: Mapping[str, PatchedEnvironment] = field(default_factory=dict)
    """Likewise, for the projects whose dependencies an approved patch changes."""


def survey(checkout: Checkout, configured_by: Tree | None = None, *, detect: bool = True) -> Survey:
    """The configuration is the base's, unless the target branch or a person's own change brings one.

    Failing that, a file that git ignores counts. It is read where it lies, and stays out of the copies of the code.
    A caller that will run nothing can do without the projects, which take long to `detect` in a large repository.
    """
    tree = checkout.base.with_files_of(configured_by, [CONFIG_FILE]) if configured_by else checkout.base
    entry = tree.files.get(CONFIG_FILE)
    is_ignored = CONFIG_FILE in checkout.left_out and not entry
    if not (detect or (entry and entry.mode == SYMLINK)):
        config = read_config(checkout.source) if is_ignored else config_in(tree.read(CONFIG_FILE))
        return Survey(checkout, config, [], configured_by)
    with fresh_copy(tree) as root:
        config = read_config(checkout.source if is_ignored else root)
        return Survey(checkout, config, detect_projects(root, config), configured_by)


def policy_at(checkout: Checkout, commit: str) -> Tree:
    """A tree with the commit's configuration, lessons and conventions. AGENTS.md may be a link to other Markdown."""
    return tree_at(checkout, commit, lambda path: path == CONFIG_FILE or path.endswith(".md"))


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
def with_environments(
    found: Survey, approved: Tree | None, settings: Settings, sandbox: Sandbox, trace: Trace
) -> Iterator[tuple[Survey, list[str]]]:
    """The survey with each project's environment, and the approved tree's dependency files that were installed.

    Raises `SetupError` if a project gets none. The setup can reach the network, so it sees no other patched file.
    """
    base = found.checkout.base
    files = list(filter(is_dependency_file, Change(base, approved).paths)) if approved else []
    patched = replace(found.checkout, base=base.with_files_of(approved, files)) if approved and files else None
    wanted = {project.path: project for project in survey(patched, found.configured_by).projects} if patched else {}
    projects, environments, with_patch, installed = [], {}, {}, []
    with ExitStack() as stack:

        def provide(project: Project, checkout: Checkout) -> Environment:
            progress = functools.partial(trace.progress, "prepare")
            return stack.enter_context(open_environment(project, checkout, sandbox, settings, progress))

        for project in found.projects:
            path, gaps = project.path, list(project.gaps)
            # A workspace keeps one lock file for all of its projects, in a folder above them.
            own = [each for each in files if project.holds(each) or f"{path}/".startswith(_folder_of(each))]
            own = [each for each in own if installs_from(project, each)]
            is_prepared = own and project.toolchain.user_environment(project, found.checkout, settings.environments)
            if patched and own and (changed := wanted.get(path)) and changed.setup and not is_prepared:
                try:
                    environment, key = provide(changed, patched), environment_key(changed, patched.base)
                    with_patch[path] = PatchedEnvironment(environment, key, base, own)
                    installed += own
                except SetupError as error:
                    # The patch is at fault, so the run goes on with the base's packages and its author can mend it.
                    gaps.append(f"The patch's dependencies could not be installed. {error}")
            try:
                environments[path] = provide(project, found.checkout)
            except SetupError as error:
                if path not in with_patch:
                    raise
                environments[path] = with_patch[path].environment
                gaps.append(f"The base runs with the patch's dependencies, since its own do not install. {error}")
            projects.append(project.model_copy(update={"gaps": gaps}))
        yield replace(found, projects=projects, environments=environments, patched_environments=with_patch), installed


def _folder_of(path: str) -> str:
    return "".join(path.rpartition("/")[:2])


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
            environment = found.environments.get(project.path)
            prepared = stack.enter_context(
                prepare_project(project, found.checkout, found.config, settings, sandbox, progress, environment)
            )
            prepared.patched = found.patched_environments.get(project.path)
            checking = functools.partial(trace.progress, "check")
            suite = Suite(prepared, allow_stand_ins=found.config.stand_in_modules, progress=checking)
            suites.append(stack.enter_context(closing(suite)))
        for suite in suites:
            suite.prepared.migrate_seconds = seconds * _SCHEMAS_SHARE_OF_TIME
            suite.start_baseline(seconds * _BASELINES_SHARE_OF_TIME)
        yield suites
