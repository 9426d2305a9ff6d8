"""The statements of code and SQL that make up the target, and which of them the tests ran."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.checks.mutation.mutants import sql_mutants
from harness.checks.pairing.changes import Heard
from harness.checks.suite.layout import is_file_of_tests
from harness.checks.suite.observe import Observed
from harness.checks.suite.sides import SuiteRuns
from harness.checks.target import CodeRegion, parts_run, testable_files
from harness.languages.records import Mutant, SqlLiteral
from harness.languages.references import read_sources
from harness.languages.registry import reader_of
from harness.languages.sql_texts import SqlText, sql_texts
from harness.migrations import Migrations
from harness.migrations.trees import migrations_of

_NO_QUERY = re.compile(r"(?i)CREATE|ALTER|DROP|SET|GRANT|COMMENT|BEGIN|COMMIT|\\")


@dataclass(frozen=True)
class TargetStatement:
    path: str
    lines: range
    by_any_test: bool


@dataclass(frozen=True)
class Subject:
    """The code under test."""

    parts: Sequence[CodeRegion]
    statements: Sequence[TargetStatement]
    """Those in a program's functions, and the queries, views and functions of .sql files."""
    mutants: Sequence[Mutant]
    """Only of what the new tests ran."""


def find_subject(sides: SuiteRuns, alone: Observed) -> Subject:
    """`alone` is a run of the new tests, with every line of code watched."""
    context, prepared, coverage = sides.context, sides.suite.prepared, alone.reach.coverage
    named = [part for part in context.named_target if prepared.project.holds(part.path)]
    paths = {path for path in testable_files(context.change.patched) if path.endswith(".sql")}
    paths |= {path for path, _ in coverage.functions} | {part.path for part in named}
    sources = read_sources(context.change.patched, sorted(paths))
    queries = _queries(sources, prepared.schema_paths(context.change.patched), migrations_of(context.change.patched))
    by_new, by_all = _heard(alone), _heard(sides.after)
    sent = [(path, found) for path, found in queries if by_new.used(found)]
    parts = named or _parts_reached(sides, alone, sources, sent)

    own = [(path, found) for path, found in sent if _belongs(path, found, parts, sources)]
    mutants = [mutant for path, found in own for mutant in sql_mutants(path, sources[path], found)]
    measured = [
        TargetStatement(path, found.lines, by_new.used(found) or by_all.used(found))
        for path, found in queries
        if not isinstance(found, SqlLiteral) and any(part.holds(path, found.line) for part in parts)
    ]
    for path in dict.fromkeys(part.path for part in parts):
        reader = reader_of(path)
        own_lines = [s for s in reader.statements(sources[path]) if any(part.holds(path, s.start) for part in parts)]
        reached = {lines for lines in own_lines if coverage.ran(path, lines)}
        by_others = sides.after.reach.coverage
        measured += [
            TargetStatement(path, lines, lines in reached or by_others.ran(path, lines)) for lines in own_lines
        ]
        mutants += reader.mutants(path, sources[path], reached)
    # A file in another encoding could not be written back as it was.
    return Subject(parts, measured, [mutant for mutant in mutants if "\ufffd" not in mutant.original])


def _heard(run: Observed) -> Heard:
    return Heard(each.text for each in (run.traffic.in_tests if run.traffic else ()))


def _queries(sources: dict[str, str], schema: list[str], migrations: Migrations) -> list[tuple[str, SqlText]]:
    """Of a view or function, only the definition that the database ends up with."""
    paths = sorted(sources, key=lambda path: (schema.index(path) if path in schema else -1, path not in migrations))
    texts = [(path, found) for path in paths for found in sql_texts(path, sources[path])]
    last = {found.defines: (path, found) for path, found in texts if found.defines}
    others = [(path, found) for path, found in texts if not (found.defines or path in schema or path in migrations)]
    return [*last.values(), *((path, found) for path, found in others if not _NO_QUERY.match(found.text))]


def _parts_reached(
    sides: SuiteRuns, alone: Observed, sources: dict[str, str], sent: list[tuple[str, SqlText]]
) -> list[CodeRegion]:
    change = sides.context.change
    tests = [file for file in change.texts if is_file_of_tests(file.path, change.patched)]
    words = set(re.findall(r"\w+", " ".join(line for file in tests for line in file.added_lines.values())))
    queries = [CodeRegion(path, found.lines, found.called) for path, found in sent if path.endswith(".sql")]
    return parts_run(alone.reach.coverage, sources, words) + queries


def _belongs(path: str, found: SqlText, parts: Sequence[CodeRegion], sources: dict[str, str]) -> bool:
    """Whether it stands in the target, or the target's code names it or its file."""
    if any(part.holds(path, found.line) for part in parts):
        return True
    code = " ".join(line for p in parts for line in sources[p.path].split("\n")[p.lines.start - 1 : p.lines.stop - 1])
    name = found.called or (PurePosixPath(path).stem if path.endswith(".sql") else "")
    return name in re.findall(r"\w+", code)
