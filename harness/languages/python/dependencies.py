"""What a project says that it depends on."""

import posixpath
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from harness.dialects.registry import dialects
from harness.project.files import Files, items, table

DEPENDENCY_FILE = re.compile(
    r"(?:^|/)(?:pyproject\.toml|setup\.(?:py|cfg)|Pipfile(?:\.lock)?|(?:uv|poetry|pdm)\.lock|uv\.toml"
    r"|[^/]*(?:requirements|constraints)[^/]*\.(?:txt|in|pip)|requirements/.*\.(?:txt|in|pip))$"
)
# pyproject.toml also holds the settings of linters and test runners, which install nothing.
_DEPENDENCY_KEYS = (
    "build-system dependency-groups project.dependencies project.optional-dependencies project.dynamic "
    "tool.poetry tool.uv tool.pdm tool.hatch tool.pixi tool.setuptools"
).split()


def dependencies_in(path: str, text: str) -> list[object] | None:
    if posixpath.basename(path) != "pyproject.toml":
        return None
    try:
        pyproject = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return [text]
    keys = (key.split(".") for key in _DEPENDENCY_KEYS)
    return [table(pyproject, *key[:-1]).get(key[-1]) for key in keys]


def runtime_dependencies(files: Files) -> set[str]:
    """The names of the packages that the project cannot run without, on any platform."""
    pyproject = files.toml("pyproject.toml")
    poetry = table(pyproject, "tool", "poetry", "dependencies")
    required = [name for name, wanted in poetry.items() if name != "python" and not table(wanted).get("optional")]
    declared = items(table(pyproject, "project").get("dependencies"))
    return _names([*declared, *required, *files.text("requirements.txt").splitlines()])


def optional_drivers(files: Files) -> list[str]:
    """The requirements of the extra that is named for one of our databases."""
    extras = table(files.toml("pyproject.toml"), "project", "optional-dependencies")
    named = (name for name in extras for each in dialects() if name.startswith(each.signs.word))
    return [str(requirement) for requirement in items(extras.get(next(named, "")))]


def mentioned_packages(files: Files) -> set[str]:
    """Every word of the hand-written dependency files, which covers extras, groups and setup.py alike."""
    paths = (path for path in files.matching("[^/]+") if DEPENDENCY_FILE.search(path) and path.count("/") <= 2)
    texts = (files.text(path) for path in paths if posixpath.splitext(path)[1] != ".lock")
    return {canonicalize_name(word) for text in texts for word in re.findall(r"\w[\w.-]*", text)}


def _names(lines: Iterable[object]) -> set[str]:
    names: set[str] = set()
    for line in lines:
        with suppress(InvalidRequirement):
            requirement = Requirement(re.sub(r"\s+(?:#|--|\\).*", "", str(line)))
            if not requirement.marker:
                names.add(canonicalize_name(requirement.name))
    return names
