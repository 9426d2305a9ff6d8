"""Finds the Python environment that the user made for a project. A repository can offer none of its own making."""

import os
import posixpath
import sys
from collections.abc import Sequence
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.languages.python.dependencies import runtime_dependencies
from harness.languages.python.environment import PythonEnvironment
from harness.languages.python.interpreters import installations
from harness.project.config import FILE_NAME
from harness.project.files import Files
from harness.project.plan import Project
from harness.workspace.checkout import Checkout

_ACTIVATING = ("VIRTUAL_ENV", "CONDA_PREFIX", "pythonLocation")
_CONFIGURED = f"named in {FILE_NAME}"
_HOW_TO_ALLOW = "Activate it, or add its folder to QUERYWRIGHT_ENVIRONMENTS."


def prepared_environment(project: Project, checkout: Checkout, allowed: Sequence[str]) -> PythonEnvironment | None:
    active, *others = map(_named_by, _ACTIVATING)
    offered = {each.prefix for each in (active, *others) if each}
    offered |= {Path(path).expanduser().resolve() for path in (*allowed, sys.prefix)}
    if project.environment:
        return _configured(project.environment, checkout, offered)
    if active and active.prefix != Path(sys.prefix).resolve():
        return active
    for name in (".venv", "venv"):
        if prefix := _made_by_the_user(posixpath.join(project.path, name), checkout):
            return _with_known_python(PythonEnvironment.at(prefix, f"the project's {name}"), offered)
    # These may be active for other reasons, such as running Querywright itself.
    needed = runtime_dependencies(Files(checkout.source).within(project.path))
    if active and needed <= active.packages().keys() and (needed or not project.setup):
        return active
    return next((other for other in others if other and needed and needed <= other.packages().keys()), None)


def _configured(named: str, checkout: Checkout, offered: set[Path]) -> PythonEnvironment:
    path = checkout.source / (Path(named).expanduser() if named.startswith("~/") else named)
    if (prefix := Path(os.path.realpath(path))) in offered and _has_python(prefix):
        return PythonEnvironment.at(prefix, _CONFIGURED)
    if made := _made_by_the_user(os.path.relpath(path, checkout.source), checkout):
        return _with_known_python(PythonEnvironment.at(made, _CONFIGURED), offered)
    # The same words whatever is there, so that they tell nothing about the host.
    raise QuerywrightError(
        f"{FILE_NAME}: `environment` names {named}, which is neither an uncommitted Python environment in the "
        f"repository's folder nor one that this machine offers. {_HOW_TO_ALLOW}"
    )


def _made_by_the_user(path: str, checkout: Checkout) -> Path | None:
    """The environment at that path from the root, if the repository holds no part of it nor a link on the way."""
    path = posixpath.normpath(path)
    folder = checkout.source / path
    if path.partition("/")[0] in (".", "..") or Path(os.path.realpath(folder.parent)) != folder.parent:
        return None
    # Only git can tell a link that the user made from one that came with the folder.
    if checkout.holds(path) or (folder.is_symlink() and not checkout.tracked):
        return None
    return folder.resolve() if _has_python(folder) else None


def _with_known_python(environment: PythonEnvironment, offered: set[Path]) -> PythonEnvironment:
    """Its Python's installation is mounted too, so a link may lead only to one that the machine offers anyway."""
    known = {environment.prefix, *installations(), *offered}
    known |= {PythonEnvironment.at(prefix, "").interpreter for prefix in offered if _has_python(prefix)}
    if environment.interpreter in known:
        return environment
    raise QuerywrightError(
        f"The environment {environment.prefix} leads to a Python that is not on the PATH, in pyenv or among uv's. "
        f"{_HOW_TO_ALLOW}"
    )


def _named_by(variable: str) -> PythonEnvironment | None:
    prefix = Path(os.environ.get(variable) or "/nonexistent").resolve()
    return PythonEnvironment.at(prefix, f"active ({variable})") if _has_python(prefix) else None


def _has_python(prefix: Path) -> bool:
    return os.path.isfile(prefix / "bin" / "python")  # noqa: PTH113 (pathlib raises where it may not look)
