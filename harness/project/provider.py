"""Gives a project its Python environment: one that the user prepared, or one that its setup built, from the cache."""

import importlib.util
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from harness.core.settings import Settings
from harness.project.dependencies import is_dependency_file
from harness.project.environment import Environment
from harness.project.plan import Project
from harness.project.pythons import installed_pythons, nearest_python
from harness.project.setup import SetupError, run_setup
from harness.project.user_environment import prepared_environment
from harness.workspace.cache import Cache, fingerprint
from harness.workspace.checkout import Checkout
from harness.workspace.sandbox import Sandbox
from harness.workspace.tree import Tree

_ENVIRONMENT, _FAILURE = "environment", "setup-failure"
_FORMAT = "2"
"""Increase this when the environments that earlier releases cached must not be used."""
_BARE_SETUP = "pip install pytest 'psycopg[binary]' clickhouse-connect"


def environment_key(project: Project, tree: Tree) -> str:
    """Equal for two trees exactly when they get the same packages."""
    named = set(re.findall(r"[\w./-]+", project.setup or ""))
    named |= {"Makefile"} if "make" in named else set()
    paths = (path for path in tree.files if is_dependency_file(path) or path.removeprefix(f"{project.path}/") in named)
    blobs = [f"{path} {tree.files[path].blob}" for path in paths]
    return fingerprint(_FORMAT, str(_python(project)), project.path, project.setup or "", *blobs)


def project_cache(settings: Settings) -> Cache:
    """The cache for what a repository's code builds, such as its environment."""
    return Cache(settings.cache_folder, settings.cache_scope)


@contextmanager
def open_environment(
    project: Project, checkout: Checkout, sandbox: Sandbox, settings: Settings, progress: Callable[[str], None]
) -> Iterator[Environment]:
    """Raises `SetupError` if the setup fails. No other environment stands in for the one that it was to build."""
    if prepared := prepared_environment(project, checkout, settings.environments):
        yield prepared
        return
    if not project.setup:
        if "pytest" not in (project.test or "") or importlib.util.find_spec("pytest"):
            yield Environment.own("the project declares no dependencies")
            return
        project = project.model_copy(update={"setup": _BARE_SETUP, "origins": {"setup": "Querywright"}})

    def environment(prefix: Path) -> Environment:
        return Environment(prefix, _python(project).parents[1], "built by the setup command, and cached")

    def build(prefix: Path) -> None:
        progress(f"Installing the dependencies on Python {nearest_python(project.python)}")
        try:
            run_setup(environment(prefix), _python(project), project, checkout.base, sandbox, settings.setup_hosts)
        except SetupError:
            with cache.entry(_FAILURE, key, lambda _: None):  # Only for `setup_state`. The next run tries again.
                raise

    cache, key = project_cache(settings), environment_key(project, checkout.base)
    with cache.entry(_ENVIRONMENT, key, build) as prefix:
        yield environment(prefix)


def setup_state(project: Project, tree: Tree, settings: Settings) -> Literal["cached", "failed", "untried"]:
    cache, key = project_cache(settings), environment_key(project, tree)
    return "cached" if cache.has(_ENVIRONMENT, key) else "failed" if cache.has(_FAILURE, key) else "untried"


def _python(project: Project) -> Path:
    return installed_pythons()[nearest_python(project.python)]
