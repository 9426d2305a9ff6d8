"""Gives a project its environment: one that the user prepared, or one that its setup built, from the cache."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal

from harness.core.settings import Settings
from harness.core.text import listed
from harness.languages.registry import is_dependency_file
from harness.languages.toolchain import Interpreter
from harness.project.config import FILE_NAME
from harness.project.environment import Environment
from harness.project.plan import Project
from harness.project.setup import SetupError, run_setup
from harness.workspace.apt import AptError, system_packages
from harness.workspace.cache import Cache, fingerprint
from harness.workspace.checkout import Checkout
from harness.workspace.conda import FetchError, conda_prefix
from harness.workspace.sandbox import Mount, Sandbox
from harness.workspace.tree import Tree

_ENVIRONMENT, _FAILURE = "environment", "setup-failure"
_FORMAT = "3"
"""Increase this when the environments that earlier releases cached must not be used."""


def environment_key(project: Project, tree: Tree) -> str:
    """Equal for two trees exactly when they ask for the same packages."""
    named = set(re.findall(r"[\w./-]+", project.setup or ""))
    named |= {"Makefile"} if "make" in named else set()
    paths = (
        path for path in tree.files if installs_from(project, path) or path.removeprefix(f"{project.path}/") in named
    )
    inputs = project.toolchain.setup_inputs(project, tree, list(paths))
    tools = json.dumps([project.installers, project.system_packages])
    return fingerprint(
        _FORMAT,
        str(project.toolchain.interpreter(project)),
        tools,
        project.setup_folder or project.path,
        project.setup or "",
        *(f"{path} {content}" for path, content in inputs.items()),
    )


def installs_from(project: Project, path: str) -> bool:
    """Whether it is one of the project's dependency files. A configured setup may install those of any language."""
    is_configured = project.origins.get("setup") == FILE_NAME
    return is_dependency_file(path) if is_configured else bool(project.toolchain.dependency_file.search(path))


def project_cache(settings: Settings) -> Cache:
    """The cache for what a repository's code builds, such as its environment."""
    return Cache(settings.cache_folder, settings.cache_scope)


@contextmanager
def open_environment(
    project: Project, checkout: Checkout, sandbox: Sandbox, settings: Settings, progress: Callable[[str], None]
) -> Iterator[Environment]:
    """Raises `SetupError` if the setup fails. No other environment stands in for the one that it was to build."""
    with ExitStack() as stack:
        provider = _Provider(project, checkout, sandbox, settings, progress, stack)
        system = provider.system_packages()
        environment = project.toolchain.user_environment(project, checkout, settings.environments)
        yield replace(environment or provider.built(system), system=system, lacks=provider.lacks)


def setup_state(project: Project, tree: Tree, settings: Settings) -> Literal["cached", "failed", "untried"]:
    cache, key = project_cache(settings), environment_key(project, tree)
    return "cached" if cache.has(_ENVIRONMENT, key) else "failed" if cache.has(_FAILURE, key) else "untried"


class _Provider:
    def __init__(
        self,
        project: Project,
        checkout: Checkout,
        sandbox: Sandbox,
        settings: Settings,
        progress: Callable[[str], None],
        stack: ExitStack,
    ) -> None:
        self._project, self._checkout, self._sandbox = project, checkout, sandbox
        self._settings, self._progress, self._stack = settings, progress, stack
        self.lacks: list[str] = []
        """What CI has and could not be fetched. The project may do without it, so the run goes on."""
        self._went_without: list[str] = []
        """Part of the cache's key, so that an environment is built again once those things can be had."""

    def system_packages(self) -> Sequence[Mount]:
        try:
            wanted = system_packages(self._project.system_packages, self._sandbox, self._settings, self._progress)
            packages = self._stack.enter_context(wanted)
        except AptError as error:
            self._went_without.append("system packages")
            self._note(str(error))
            return ()
        if packages.unknown:
            self._note(
                f"This machine's distribution has no package {listed(list(packages.unknown))}, which CI installs. "
                "Give its names for them as `system_packages` in .querywright.toml."
            )
        return packages.mounts

    def built(self, system: Sequence[Mount]) -> Environment:
        project, toolchain = self._project, self._project.toolchain
        if not project.setup:
            if not (setup := toolchain.minimal_setup(project)):
                return toolchain.own_environment("the project declares no dependencies")
            project = project.model_copy(update={"setup": setup, "origins": {"setup": "Querywright"}})
        interpreter, cache = self._interpreter(), project_cache(self._settings)
        wanted = environment_key(project, self._checkout.base)

        def build(prefix: Path) -> None:
            self._progress(f"Installing the dependencies on {toolchain.interpreter_name} {interpreter.version}")
            try:
                environment = replace(toolchain.environment_at(prefix, interpreter), system=system, lacks=self.lacks)
                run_setup(environment, interpreter, project, self._checkout, self._sandbox, self._settings)
            except SetupError:
                with cache.entry(_FAILURE, wanted, lambda _: None):  # Only for `setup_state`. The next run tries again.
                    raise

        key = fingerprint(wanted, *self._went_without) if self._went_without else wanted
        return toolchain.environment_at(self._stack.enter_context(cache.entry(_ENVIRONMENT, key, build)), interpreter)

    def _interpreter(self) -> Interpreter:
        wanted = self._project.toolchain.interpreter(self._project)
        if not wanted.packages:
            return wanted
        try:
            prefix = self._stack.enter_context(conda_prefix(wanted.packages, self._settings, self._progress))
        except FetchError as error:
            nearest = self._project.toolchain.nearest_interpreter(self._project)
            self._went_without.append(str(nearest))
            self._note(str(error))
            return nearest
        return Interpreter(wanted.version, prefix / wanted.program)

    def _note(self, gap: str) -> None:
        self._progress(gap)
        self.lacks.append(gap)
