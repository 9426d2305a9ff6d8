"""The languages, and which one a file or a project has. A language is a package in this folder that sets `LANGUAGE`.

Each other part of that package is imported on first use. `reader.py` sets `READER`, a `SourceReader`. `toolchain.py`
sets `TOOLCHAIN`, a `Toolchain`. `runner.py` sets `RUNNER`, a `TestRunner`, whose hooks read `RunOptions` as JSON and
write what `checks/suite/observe.py` reads. What a reader does not override finds nothing, and without `pieces` its
files stay unexamined. A new language also needs its contracts in `pyproject.toml`.
"""

import functools
import importlib
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

if TYPE_CHECKING:
    from harness.languages.reader import SourceReader
    from harness.languages.runner import TestRunner
    from harness.languages.toolchain import Toolchain

_T = TypeVar("_T")


@dataclass(frozen=True)
class Language:
    """Each part is imported from the language's package when it is first used."""

    name: str
    package: str
    suffixes: tuple[str, ...] = ()
    test_configuration: tuple[str, ...] = ()
    """The names of the files that only configure tests."""
    package_folder: str = ""
    """The name of the folders in which its packages are installed, if they lie among the code."""

    @functools.cached_property
    def reader(self) -> "SourceReader":
        return cast("SourceReader", importlib.import_module(f"{self.package}.reader").READER)

    @functools.cached_property
    def toolchain(self) -> "Toolchain":
        return cast("Toolchain", importlib.import_module(f"{self.package}.toolchain").TOOLCHAIN)

    @functools.cached_property
    def runner(self) -> "TestRunner":
        return cast("TestRunner", importlib.import_module(f"{self.package}.runner").RUNNER)


DEFAULT_LANGUAGE = "Python"
"""For a project in none of our languages. Its commands and the scout's scripts run on Querywright's own."""
_FALLBACK = Language("another language", __package__)


@functools.cache
def languages() -> list[Language]:
    """The default comes first, so it wins a folder that has the manifests of two."""
    packages = (each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)]) if each.ispkg)
    found = (importlib.import_module(f"{__package__}.{name}").LANGUAGE for name in packages)
    return sorted(found, key=lambda language: language.name != DEFAULT_LANGUAGE)


def language_named(name: str) -> Language:
    return next(language for language in languages() if language.name == name)


def language_of(path: str) -> Language:
    """For a file in none of our languages, a fallback, which has only a reader that finds nothing."""
    return next((language for language in languages() if path.endswith(language.suffixes)), _FALLBACK)


def reader_of(path: str) -> "SourceReader":
    return language_of(path).reader


def is_program(path: str) -> bool:
    """Whether the file is source code in one of our languages."""
    return language_of(path) is not _FALLBACK


def is_program_or_sql(path: str) -> bool:
    return path.endswith(".sql") or is_program(path)


def is_dependency_file(path: str) -> bool:
    return any(language.toolchain.dependency_file.search(path) for language in languages())


def by_language(files: Mapping[str, _T]) -> dict[Language, dict[str, _T]]:
    """The programs among the files, which are given by path."""
    groups: dict[Language, dict[str, _T]] = {}
    for path in filter(is_program, files):
        groups.setdefault(language_of(path), {})[path] = files[path]
    return groups
