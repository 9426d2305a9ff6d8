"""What a project says that it depends on."""

import posixpath
import re
from collections.abc import Iterable
from contextlib import suppress

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from harness.project.files import Files, items, table

_DEPENDENCY_FILE = re.compile(
    r"(?:^|/)(?:pyproject\.toml|setup\.(?:py|cfg)|Pipfile(?:\.lock)?|(?:uv|poetry|pdm)\.lock|uv\.toml"
    r"|[^/]*(?:requirements|constraints)[^/]*\.(?:txt|in|pip)|requirements/.*\.(?:txt|in|pip))$"
)


def is_dependency_file(path: str) -> bool:
    return _DEPENDENCY_FILE.search(path) is not None


def runtime_dependencies(files: Files) -> set[str]:
    """The names of the packages that the project cannot run without, on any platform."""
    pyproject = files.toml("pyproject.toml")
    poetry = table(pyproject, "tool", "poetry", "dependencies")
    required = [name for name, wanted in poetry.items() if name != "python" and not table(wanted).get("optional")]
    declared = items(table(pyproject, "project").get("dependencies"))
    return _names([*declared, *required, *files.text("requirements.txt").splitlines()])


def mentioned_packages(files: Files) -> set[str]:
    """Every word of the hand-written dependency files, which covers extras, groups and setup.py alike."""
    paths = (path for path in files.matching("[^/]+") if is_dependency_file(path) and path.count("/") <= 2)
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
