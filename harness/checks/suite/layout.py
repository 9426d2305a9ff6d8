"""Which files are production code, and which tests have to do with a change."""

import re
from pathlib import PurePosixPath

from harness.languages.records import MODULE_LEVEL
from harness.languages.registry import reader_of
from harness.project.testing import belongs_to_tests, holds_tests
from harness.workspace.change import Change

LESSONS_FILE = ".querywright/lessons.md"

_SHARED_CONFIGURATION = {"pyproject.toml", "setup.cfg", "Makefile", "package.json"}
_PROSE_SUFFIXES = {".md", ".rst", ".adoc"}
_COMMON_WORDS = {"__init__", MODULE_LEVEL, "main", "base", "utils", "Meta", "get", "run", "save"}
_MOST_RELATED = 8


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
    return test.partition("[")[0].replace("::", ".").rpartition(".")[2]


def is_defined_as(test: str, definition: str) -> bool:
    """Whether a test's id ends in that dotted name of a function."""
    return ("." + test.partition("[")[0].replace("::", ".")).endswith(f".{definition}")


def related_test_files(change: Change) -> list[str]:
    """The changed test files, and then the nearest of those that name what changed."""
    edited = [path for path in change.paths if holds_tests(path) and path in change.patched.files]
    sources = [PurePosixPath(path) for path in change.paths if is_production(path)]
    stems = {source.stem for source in sources} - _COMMON_WORDS
    code = (file for file in change.texts if is_production(file.path))
    scopes = {scope for file in code for scope in reader_of(file.path).changed_definitions(file)}
    names = {name for scope in scopes for name in scope.split(".")} - _COMMON_WORDS

    def relatedness(path: str, content: bytes) -> tuple[int, int]:
        words = set(re.findall(r"\w+", content.decode(errors="replace")))
        named_after = any(stem in PurePosixPath(path).stem for stem in stems)
        nearness = max((len(set(source.parents) & set(PurePosixPath(path).parents)) for source in sources), default=0)
        return 3 * named_after + 2 * len(names & words) + len(stems & words), nearness

    others = change.patched.read_many(path for path in change.patched.files if holds_tests(path) and path not in edited)
    scores = {path: relatedness(path, content) for path, content in others.items()}
    # Where each package has its own tests, the others' share only names such as views and models.
    nearest = max((nearness for mentions, nearness in scores.values() if mentions), default=0)
    close = [path for path, (mentions, nearness) in scores.items() if mentions and nearness == nearest]
    return edited + sorted(close, key=scores.__getitem__, reverse=True)[:_MOST_RELATED]
