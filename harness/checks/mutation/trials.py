"""Runs the new tests on one mutant after another, and says what each run proves."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from harness.checks.database.comparing import compare_pair
from harness.checks.database.schemas import Schemas
from harness.checks.mutation.mutants import Mutant
from harness.checks.suite.observe import Observed, Orders
from harness.checks.suite.sides import Sides
from harness.core.comparison import Witness
from harness.core.errors import QuerywrightError
from harness.databases.clickhouse_probe import probe_clickhouse
from harness.databases.postgres import Postgres
from harness.databases.probe import probe_postgres
from harness.project import SchemaError
from harness.sql.captured_pairs import Edited, pair_captured
from harness.sql.pair import Sighting
from harness.sql.static_pairs import pair_static
from harness.sql.traffic import Traffic
from harness.workspace.change import Change, FileChange
from harness.workspace.scratch import scratch_folder

Verdict = Literal["caught", "survived", "equivalent", "void"]

_ASSERTION = re.compile(r"(?m)^(?:E\s+)?[\w.]*AssertionError\b|^E\s+(?:assert |Failed: DID NOT)|: AssertionError$")
_SLOWDOWN_ALLOWED = 3
_GRACE_SECONDS = 10
_COMPARE_SECONDS = 4.0
_EXPLAIN_SECONDS = 5
_MOST_STATEMENTS = 3
_CACHES = {"__pycache__", ".pytest_cache"}


@dataclass(frozen=True)
class Outcome:
    mutant: Mutant
    verdict: Verdict
    """`void` if the mutant only broke the code, which any test would notice. `equivalent` if `compare` finds no rows
    on which it matters."""
    witness: Witness | None = None


@dataclass
class Laboratory:
    sides: Sides
    original: Observed
    """The new tests on the code as it is."""
    stack: ExitStack
    _copy: tuple[Path, dict[str, int]] | None = None
    _writes: int = 0
    _schemas: Schemas = field(init=False)

    def __post_init__(self) -> None:
        self._schemas = Schemas(self.sides.suite.private.workshop, self.stack)

    def try_out(self, mutant: Mutant) -> Outcome:
        suite, patched = self.sides.suite.private, self.sides.trial.change.patched
        shapes_schema = mutant.path in suite.workshop.schema_paths(patched)
        tree = patched.with_content(mutant.path, mutant.source.encode()) if shapes_schema else patched
        orders = Orders(only_tests=self.sides.written, timeline=True, serial=True)
        seconds = self.original.done.seconds * _SLOWDOWN_ALLOWED + _GRACE_SECONDS
        try:
            with self._code_with(mutant) as root:
                run = suite.run(self.sides.command, tree, orders, seconds, root=root)
        except SchemaError:
            return Outcome(mutant, "void")
        if self._passes(run):
            return self._survivor(mutant, run, Change(patched, tree))
        is_sound = self._is_asserted(run) and (shapes_schema or self._prepares(mutant, run.traffic or Traffic()))
        return Outcome(mutant, "caught" if is_sound else "void")

    @contextmanager
    def _code_with(self, mutant: Mutant) -> Iterator[Path]:
        """One copy, with its compiled modules, serves for as long as the tests leave it as it was.

        The databases are always fresh, since what one run left in them could fail the next.
        """
        if not self._copy or _file_times(self._copy[0]) != self._copy[1]:
            root = self.stack.enter_context(scratch_folder())
            self.sides.trial.change.patched.write_to(root)
        else:
            root = self._copy[0]
        file = root / mutant.path
        content = file.read_bytes()
        self._write(file, mutant.source.encode())
        times, self._copy = _file_times(root), None
        yield root
        if _file_times(root) == times and file.resolve() == file:
            self._write(file, content)
            self._copy = root, _file_times(root)

    def _write(self, file: Path, content: bytes) -> None:
        """Python takes a compiled module for current if the size and the second are the same."""
        self._writes += 1
        file.write_bytes(content)
        os.utime(file, (self._writes, self._writes))

    def _passes(self, run: Observed) -> bool:
        if run.tests is None:
            return run.done.ok
        return all(run.outcome(test) == "passed" for test in self.original.having("passed"))

    def _is_asserted(self, run: Observed) -> bool:
        """Other languages' runners do not tell a failed assertion from a crash."""
        if run.tests is None:
            return self.original.tests is None and not run.done.killed
        failed = [run.tests[test] for test in self.original.having("passed") if run.outcome(test) == "failed"]
        return any(_ASSERTION.search(result.message) or not result.file.endswith(".py") for result in failed)

    def _prepares(self, mutant: Mutant, traffic: Traffic) -> bool:
        """Code may swallow a server's error, and then an assertion fails though no wrong result was seen."""
        known = (self.original.traffic or Traffic()).shapes
        new = {each.sql.shape: each for each in traffic.in_tests if each.is_query and each.sql.shape not in known}
        if mutant.is_sql and not new:
            return False
        return all(self._explains(Sighting(traffic, each)) for each in list(new.values())[:_MOST_STATEMENTS])

    def _explains(self, seen: Sighting) -> bool:
        sql = seen.sent.sql
        place = self._schemas.place(self.sides.trial.change.patched, sql.engine, seen)
        if not isinstance(place.server, Postgres):
            text = f"EXPLAIN {'PLAN' if sql.is_read else 'AST'} {sql.text}"
            return not probe_clickhouse(place.server, place.database, text, _EXPLAIN_SECONDS, read_only=False)[-1].error
        with place.server.connect(place.database) as connection:
            return not probe_postgres(connection, f"EXPLAIN {sql.text}", _EXPLAIN_SECONDS)[-1].error

    def _survivor(self, mutant: Mutant, run: Observed, change: Change) -> Outcome:
        """With rows that tell it from the original, if it changes a statement."""
        file = FileChange(mutant.path, mutant.original, mutant.source)
        # A query from a file is compared with any values, and a captured one only with those that it was sent with.
        pairs = pair_static([file]).pairs if mutant.is_sql else []
        if self.original.traffic and run.traffic:
            captured = pair_captured(self.original.traffic, run.traffic, Edited.of([file])).pairs
            if pairs and captured:
                pairs = [replace(pairs[0], seen_before=captured[0].seen_before, seen_after=captured[0].seen_after)]
            pairs = pairs or captured
        for pair in pairs[:1]:
            with suppress(QuerywrightError):
                comparison = compare_pair(self._schemas, change, pair, _COMPARE_SECONDS)
                if comparison.witnesses:
                    return Outcome(mutant, "survived", comparison.witnesses[0])
                if pair.path and comparison.complete and comparison.before_returned_rows:
                    return Outcome(mutant, "equivalent")
        return Outcome(mutant, "survived")


def _file_times(root: Path) -> dict[str, int]:
    times: dict[str, int] = {}
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in _CACHES]
        times |= {f"{parent}/{name}": os.lstat(f"{parent}/{name}").st_ctime_ns for name in files}
        times |= {f"{parent}/{name}": 0 for name in folders}
    return times
