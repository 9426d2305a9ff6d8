"""Which files are production code, and which tests a change edits."""

import functools
import os
import re
from pathlib import PurePosixPath

from harness.languages.registry import DEFAULT_LANGUAGE, is_program, language_named, language_of, reader_of
from harness.project.testing import belongs_to_tests, holds_tests
from harness.workspace.change import Change
from harness.workspace.tree import Tree

LESSONS_FILE = ".querywright/lessons.md"

_SHARED_CONFIGURATION = {"pyproject.toml", "setup.cfg", "Makefile", "package.json"}
_PROSE_SUFFIXES = {".md", ".rst", ".adoc"}


def configures_tests(path: str) -> bool:
    """Whether the file can change which tests run, or how. It may be production's too."""
    return PurePosixPath(path).name in _SHARED_CONFIGURATION or (belongs_to_tests(path) and not holds_tests(path))


def is_production(path: str) -> bool:
    return not belongs_to_tests(path) and PurePosixPath(path).suffix not in _PROSE_SUFFIXES


def edited_tests(change: Change) -> set[str] | None:
    """The names of the test functions that the patch adds or edits. None if it changes more of the tests than that."""
    texts = {file.path: file for file in change.texts}
    names: set[str] = set()
    for path in filter(belongs_to_tests, change.paths):
        if not (holds_tests(path) and path in texts and reader_of(path).changes_only_tests(texts[path])):
            return None
        names |= reader_of(path).changed_tests(texts[path])
    return names


def written_functions(change: Change) -> dict[str, set[str]]:
    """By file, the names of the test functions that the patch adds or edits, whatever else it changes."""
    files = (file for file in change.texts if holds_tests(file.path) and file.path in change.patched.files)
    return {file.path: tests for file in files if (tests := reader_of(file.path).changed_tests(file))}


def function_name(test: str) -> str:
    """From a test's id, without its file, class and parameters."""
    return _names_in(test)[-1]


def is_defined_as(test: str, definition: str) -> bool:
    """Whether a test's id ends in that dotted name of a function."""
    return ".".join(["", *_names_in(test)]).endswith(f".{definition}")


def _names_in(test: str) -> list[str]:
    file = test.partition("::")[0]
    return (language_of(file) if is_program(file) else language_named(DEFAULT_LANGUAGE)).runner.names_in(test)


def files_naming(tree: Tree, *words: str) -> list[str]:
    """The programs in which all those words stand."""
    patterns = [re.compile(rb"\b%b\b" % re.escape(os.fsencode(word))) for word in words]
    return [path for path, source in _programs(tree).items() if all(each.search(source) for each in patterns)]


@functools.lru_cache(2)
def _programs(tree: Tree) -> dict[str, bytes]:
    return tree.read_many(filter(is_program, tree.files))
