"""The statements of Python and SQL that make up the target, and which of them the tests ran."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from harness.checks.mutation.mutants import Mutant, python_mutants, sql_mutants
from harness.checks.suite.observe import Observed
from harness.checks.suite.sides import Sides
from harness.checks.target import Part, parts_run, read_sources, testable_files
from harness.sql.changes import Heard
from harness.sql.python_source import definitions, parse, statements
from harness.sql.texts import SqlText, sql_texts

_QUERY = re.compile(r"(?i)\s*(?:SELECT|WITH|INSERT|UPDATE|DELETE|MERGE|\()")


@dataclass(frozen=True)
class Statement:
    path: str
    lines: range
    by_any_test: bool


@dataclass(frozen=True)
class Subject:
    parts: Sequence[Part]
    statements: Sequence[Statement]
    """Those in Python's functions, and the queries, views and functions of .sql files."""
    mutants: Sequence[Mutant]
    """Only of what the new tests ran."""


def find_subject(sides: Sides, alone: Observed) -> Subject:
    """`alone` is a run of the new tests, with every line of Python watched."""
    trial, project = sides.trial, sides.suite.workshop.project
    ran = {path for path, _ in alone.reach.coverage.functions}
    named = [part for part in trial.named_target if project.holds(part.path)]
    scripts = [path for path in testable_files(trial.change.patched) if path.endswith(".sql") and project.holds(path)]
    sources = read_sources(trial.change.patched, sorted({*ran, *scripts, *(part.path for part in named)}))
    heard = Heard(each.text for each in (alone.traffic.in_tests if alone.traffic else ()))
    sent = [(path, found) for path in sources for found in _queries(path, sources[path]) if heard.used(found)]
    if parts := named:
        own = [(path, found) for path, found in sent if _belongs(path, found, parts, sources)]
    else:
        parts, own = _parts_reached(sides, alone, sources, sent), sent
    by_all = Heard(each.text for each in (sides.after.traffic.in_tests if sides.after.traffic else ()))
    measured = [
        Statement(path, found.lines, heard.used(found) or by_all.used(found))
        for path in scripts
        if any(part.path == path for part in parts)
        for found in _queries(path, sources[path])
        if any(part.holds(path, found.line) for part in parts)
    ]
    mutants = [mutant for path, found in own for mutant in sql_mutants(path, sources[path], found)]
    for path, statement, lines in _python_statements(parts, sources):
        is_reached = alone.reach.coverage.ran(path, lines)
        measured.append(Statement(path, lines, is_reached or sides.after.reach.coverage.ran(path, lines)))
        mutants += python_mutants(path, sources[path], statement) if is_reached else ()
    # A file in another encoding could not be written back as it was.
    return Subject(parts, measured, [mutant for mutant in mutants if "\ufffd" not in mutant.original])


def _queries(path: str, source: str) -> list[SqlText]:
    return [found for found in sql_texts(path, source) if found.defines or _QUERY.match(found.text) or not found.whole]


def _parts_reached(
    sides: Sides, alone: Observed, sources: dict[str, str], sent: list[tuple[str, SqlText]]
) -> list[Part]:
    tests = [file for file in sides.trial.change.texts if file.path in sides.after.files_of(sides.written)]
    words = set(re.findall(r"\w+", " ".join(line for file in tests for line in file.added_lines.values())))
    python = {path: source for path, source in sources.items() if path.endswith(".py")}
    queries = [Part(path, found.lines, found.called) for path, found in sent if path.endswith(".sql")]
    return parts_run(alone.reach.coverage, python, words) + queries


def _belongs(path: str, found: SqlText, parts: Sequence[Part], sources: dict[str, str]) -> bool:
    """Whether it stands in the target, or the target's code names it or its file."""
    if any(part.holds(path, found.line) for part in parts):
        return True
    code = " ".join(line for p in parts for line in sources[p.path].split("\n")[p.lines.start - 1 : p.lines.stop - 1])
    name = found.called or (PurePosixPath(path).stem if path.endswith(".sql") else "")
    return name in re.findall(r"\w+", code)


def _python_statements(parts: Sequence[Part], sources: dict[str, str]) -> Iterator[tuple[str, ast.stmt, range]]:
    """Only those inside functions, since the rest runs on any import."""
    for path in dict.fromkeys(part.path for part in parts if part.is_python):
        own = [part for part in parts if part.path == path]
        functions = [node for _, node in definitions(parse(sources[path])) if not isinstance(node, ast.ClassDef)]
        for statement, lines in {node: lines for each in functions for node, lines in statements(each)}.items():
            if any(lines.start in part.lines for part in own):
                yield path, statement, lines
