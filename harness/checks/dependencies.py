"""A patch's change to dependencies, which is installed only once a person has approved it."""

import posixpath
import tomllib

from harness.project.dependencies import is_dependency_file
from harness.project.files import table
from harness.workspace.change import Change

_OTHER_LANGUAGES = ("package.json", "package-lock.json", "go.mod", "Gemfile", "Cargo.toml")
# pyproject.toml also holds the settings of linters and test runners, which install nothing.
_DEPENDENCY_KEYS = (
    "build-system dependency-groups project.dependencies project.optional-dependencies project.dynamic "
    "tool.poetry tool.uv tool.pdm tool.hatch tool.pixi tool.setuptools"
).split()


def is_manifest(path: str) -> bool:
    return is_dependency_file(path) or path.endswith(_OTHER_LANGUAGES)


def changed_manifests(change: Change) -> list[str]:
    return list(filter(is_manifest, change.paths))


def changes_dependencies(path: str, change: Change) -> bool:
    """For a manifest."""
    texts = [tree.text(path) for tree in (change.base, change.patched)]
    if posixpath.basename(path) != "pyproject.toml":
        return _without_comments(texts[0]) != _without_comments(texts[1])
    try:
        sides = list(map(tomllib.loads, texts))
    except tomllib.TOMLDecodeError:
        return True
    keys = [key.split(".") for key in _DEPENDENCY_KEYS]
    before, after = ([table(side, *key[:-1]).get(key[-1]) for key in keys] for side in sides)
    return before != after


def _without_comments(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")]
