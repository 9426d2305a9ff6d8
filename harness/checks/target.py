"""The code that new tests are meant to test: what the task names, or else what they run."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from harness.checks.suite.layout import is_production
from harness.checks.suite.observe import LineCoverage
from harness.languages.references import read_sources
from harness.languages.registry import is_program, is_program_or_sql, reader_of
from harness.languages.sql_texts import sql_texts
from harness.migrations.trees import is_migration
from harness.workspace.tree import Tree

_WORD = re.compile(r"\w[\w./-]*\w|\w")
# In backticks, called, or spelt as no English word is.
_CODE_NAME = re.compile(r"`([\w.]+)(?:\([^`]*\))?`|([\w.]+)\(|\b([\w.]*(?:_|[a-z][A-Z])[\w.]*\w)")
_MOST_NAMESAKES = 3


@dataclass(frozen=True)
class CodeRegion:
    """A file, or one definition or named query in it."""

    path: str
    lines: range
    name: str = ""

    def holds(self, path: str, line: int) -> bool:
        return path == self.path and line in self.lines

    def __str__(self) -> str:
        return f"{self.name} in {self.path}" if self.name else self.path


def testable_files(tree: Tree) -> list[str]:
    sources = (path for path in tree.files if is_program_or_sql(path) and is_production(path))
    return [path for path in sources if path.endswith(".sql") or not is_migration(path, tree)]


def named_parts(task: str, tree: Tree) -> list[CodeRegion]:
    """A name that a named file defines means that definition, and narrows the file down to it."""
    paths, words = testable_files(tree), {word for word in _WORD.findall(task) if {".", "/"} & set(word)}
    folders = set(re.findall(r"\w[\w./-]*(?=/(?!\w))", task))
    files = [path for path in paths if any(_names_file(word, path) for word in words | folders)]
    names = {name for groups in _CODE_NAME.findall(task) for name in groups if name}
    sources = read_sources(tree, paths if names else files)
    found = [(name, region) for path in sources for name, region in _defined(names, path, sources[path])]
    placed = {name for name, region in found if region.path in files}
    found = [(name, region) for name, region in found if region.path in files or name not in placed]
    namesakes = Counter(name for name, _ in found)
    symbols = list(dict.fromkeys(region for name, region in found if namesakes[name] <= _MOST_NAMESAKES))
    narrowed = {region.path for region in symbols}
    whole = [path for path in files if path in sources and path not in narrowed]
    return symbols + [CodeRegion(path, range(1, sources[path].count("\n") + 2)) for path in whole]


def parts_run(coverage: LineCoverage, sources: Mapping[str, str], test_words: Collection[str]) -> list[CodeRegion]:
    """The functions that ran. Where the tests name some of those, other files' only lie on the way."""
    ran = [
        CodeRegion(path, each.lines, each.name)
        for path, source in sorted(sources.items())
        for each in reader_of(path).definitions(source)
        if each.is_function
        and (path, each.name.rpartition(".")[2]) in coverage.functions
        and coverage.ran(path, each.body)
    ]
    named = {region.path for region in ran if region.name.rpartition(".")[2] in test_words}
    return [region for region in ran if region.path in named] or ran


def _names_file(word: str, path: str) -> bool:
    """By its path or the end of that, by a folder, or as a module."""
    module = reader_of(path).module_name(path)
    return f"/{word}/" in f"/{path}/" or ("." in word and f".{module}".endswith(f".{word}"))


def _defined(names: Collection[str], path: str, source: str) -> Iterator[tuple[str, CodeRegion]]:
    if not (likely := [name for name in names if name.rpartition(".")[2] in source]):
        return
    if is_program(path):
        regions = [CodeRegion(path, each.lines, each.name) for each in reader_of(path).definitions(source)]
    else:
        regions = [CodeRegion(path, found.lines, found.called) for found in sql_texts(path, source) if found.called]
    module = reader_of(path).module_name(path)
    yield from (
        (name, region) for region in regions for name in likely if f".{module}.{region.name}".endswith(f".{name}")
    )
