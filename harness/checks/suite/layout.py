"""Which files are production code, and which tests a change edits."""

import functools
import os
import re
from pathlib import PurePosixPath

from harness.languages.registry import DEFAULT_LANGUAGE, is_program, language_named, language_of, reader_of
from harness.project.testing import belongs_to_tests, holds_tests, in_test_folder
from harness.workspace.change import Change
from harness.workspace.tree import Tree

LESSONS_FILE = ".querywright/lessons.md"

_SHARED_CONFIGURATION = {"pyproject.toml", "setup.cfg", "Makefile", "package.json"}
_PROSE_SUFFIXES = {".md", ".rst", ".adoc"}


def is_file_of_tests(path: str, *trees: Tree) -> bool:
    """By its name, or else by its content in each tree that has it, since Mocha's files may have any name."""
    if holds_tests(path) or not (in_test_folder(path) and is_program(path)):
        return holds_tests(path)
    sources = [_programs(tree)[path].decode(errors="replace") for tree in trees if path in _programs(tree)]
    return bool(sources) and all(map(reader_of(path).is_only_a_suite, sources))


def configures_tests(path: str, change: Change) -> bool:
    """Whether the file can change which tests run, or how. It may be production's too."""
    is_helper = belongs_to_tests(path) and not is_file_of_tests(path, change.base, change.patched)
    return is_helper or PurePosixPath(path).name in _SHARED_CONFIGURATION


def tests_importing(tree: Tree, module: str) -> list[str]:
    """The files of tests that may import a module of that name."""
    naming = (path for path in files_naming(tree, module) if is_file_of_tests(path, tree))
    return [
        path for path in naming if reader_of(path).may_import(_programs(tree)[path].decode(errors="replace"), module)
    ]


def is_production(path: str) -> bool:
    return not belongs_to_tests(path) and PurePosixPath(path).suffix not in _PROSE_SUFFIXES


def edited_tests(change: Change) -> set[str] | None:
    """The names of the test functions that the patch adds or edits. None if it changes more of the tests than that."""
    texts = {file.path: file for file in change.texts}
    names: set[str] = set()
    for path in filter(belongs_to_tests, change.paths):
        is_suite = is_file_of_tests(path, change.base, change.patched)
        if not (is_suite and path in texts and reader_of(path).changes_only_tests(texts[path])):
            return None
        names |= reader_of(path).changed_tests(texts[path])
    return names


def written_functions(change: Change) -> dict[str, set[str]]:
    """By file, the names of the test functions that the patch adds or edits, whatever else it changes."""
    files = (
        file
        for file in change.texts
        if file.path in change.patched.files and is_file_of_tests(file.path, change.patched)
    )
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
