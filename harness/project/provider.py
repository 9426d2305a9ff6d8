"""Gives a project its environment: one that the user prepared, or one that its setup built, from the cache."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from harness.core.settings import Settings
from harness.languages.registry import is_dependency_file
from harness.project.environment import Environment
from harness.project.plan import Project
from harness.project.setup import SetupError, run_setup
from harness.workspace.cache import Cache, fingerprint
from harness.workspace.checkout import Checkout
from harness.workspace.sandbox import Sandbox
from harness.workspace.tree import Tree

_ENVIRONMENT, _FAILURE = "environment", "setup-failure"
_FORMAT = "2"
"""Increase this when the environments that earlier releases cached must not be used."""


def environment_key(project: Project, tree: Tree) -> str:
    """Equal for two trees exactly when they get the same packages."""
    named = set(re.findall(r"[\w./-]+", project.setup or ""))
    named |= {"Makefile"} if "make" in named else set()
    paths = (path for path in tree.files if is_dependency_file(path) or path.removeprefix(f"{project.path}/") in named)
    blobs = [f"{path} {tree.files[path].blob}" for path in paths]
    return fingerprint(
        _FORMAT, str(project.toolchain.interpreter(project)[1]), project.path, project.setup or "", *blobs
    )


def project_cache(settings: Settings) -> Cache:
    """The cache for what a repository's code builds, such as its environment."""
    return Cache(settings.cache_folder, settings.cache_scope)


@contextmanager
def open_environment(
    project: Project, checkout: Checkout, sandbox: Sandbox, settings: Settings, progress: Callable[[str], None]
) -> Iterator[Environment]:
    """Raises `SetupError` if the setup fails. No other environment stands in for the one that it was to build."""
    toolchain = project.toolchain
    if prepared := toolchain.user_environment(project, checkout, settings.environments):
        yield prepared
        return
    if not project.setup:
        if not (setup := toolchain.minimal_setup(project)):
            yield toolchain.own_environment("the project declares no dependencies")
            return
        project = project.model_copy(update={"setup": setup, "origins": {"setup": "Querywright"}})

    def build(prefix: Path) -> None:
        progress(f"Installing the dependencies on {project.language} {toolchain.interpreter(project)[0]}")
        try:
            run_setup(prefix, project, checkout.base, sandbox, settings.setup_hosts)
        except SetupError:
            with cache.entry(_FAILURE, key, lambda _: None):  # Only for `setup_state`. The next run tries again.
                raise

    cache, key = project_cache(settings), environment_key(project, checkout.base)
    with cache.entry(_ENVIRONMENT, key, build) as prefix:
        yield toolchain.environment_at(prefix, project)


def setup_state(project: Project, tree: Tree, settings: Settings) -> Literal["cached", "failed", "untried"]:
    cache, key = project_cache(settings), environment_key(project, tree)
    return "cached" if cache.has(_ENVIRONMENT, key) else "failed" if cache.has(_FAILURE, key) else "untried"
