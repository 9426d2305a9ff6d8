"""Runs the new tests on one mutant after another, and says what each run proves."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Literal

from harness.checks.database.comparing import compare_pair
from harness.checks.database.schemas import Schemas
from harness.checks.mutation.copies import SharedCopy
from harness.checks.pairing.captured_pairs import Edited, pair_captured
from harness.checks.pairing.pair import Pair, Sighting
from harness.checks.pairing.static_pairs import pair_static
from harness.checks.pairing.traffic import Traffic
from harness.checks.suite.observe import Observed, RunOptions
from harness.checks.suite.sides import SuiteRuns
from harness.core.comparison import Witness
from harness.core.errors import QuerywrightError
from harness.core.text import listed
from harness.languages.records import Mutant
from harness.languages.registry import is_program, language_of
from harness.languages.sql_texts import sql_texts
from harness.project import SchemaError
from harness.workspace.change import Change, FileChange

Verdict = Literal["caught", "survived", "equivalent", "void"]

_SLOWDOWN_ALLOWED = 3
_GRACE_SECONDS = 10
_COMPARE_SECONDS = 120.0
_EXPLAIN_SECONDS = 60
_MOST_STATEMENTS = 3


@dataclass(frozen=True)
class MutantResult:
    mutant: Mutant
    verdict: Verdict
    """`void` if the mutant only broke the code, which any test would notice. `equivalent` if `compare` finds no rows
    on which it matters."""
    witness: Witness | None = None
    caught_by: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.mutant} (by {listed(list(self.caught_by), 1)})" if self.caught_by else str(self.mutant)


class MutantRunner:
    def __init__(self, sides: SuiteRuns, options: RunOptions, original: Observed, stack: ExitStack) -> None:
        """`original` is what those options gave on the code as it is."""
        self._command, self._suite, self._code = sides.command, sides.suite.for_engines, sides.context.change.patched
        self._options, self._tests = options, options.only_tests
        self._traffic = original.traffic or Traffic()
        self._seconds = original.done.seconds * _SLOWDOWN_ALLOWED + _GRACE_SECONDS
        self._schemas = Schemas(self._suite.prepared, stack)
        self._copy = SharedCopy(self._suite.prepared, self._code, stack)

    def try_out(self, mutant: Mutant) -> MutantResult:
        content = mutant.source.encode()
        is_schema = mutant.path in self._suite.prepared.schema_paths(self._code)
        schema = self._code.with_content(mutant.path, content) if is_schema else self._code
        try:
            with self._copy.test_env(schema, mutant.path, content) as test_env:
                run = self._suite.run_on(test_env, self._command, self._options, self._seconds)
        except SchemaError:
            return MutantResult(mutant, "void")
        traffic = run.traffic or Traffic()
        if all(run.outcome(test) == "passed" for test in self._tests):
            return self._survivor(mutant, traffic, Change(self._code, schema))
        if (catching := self._failing_an_assertion(run)) and (is_schema or self._prepares(mutant, traffic)):
            return MutantResult(mutant, "caught", caught_by=catching)
        return MutantResult(mutant, "void")

    def _failing_an_assertion(self, run: Observed) -> list[str]:
        """Other languages' reports do not tell that from a crash."""
        return [
            test
            for test, result in (run.tests or {}).items()
            if test in self._tests and result.outcome == "failed"
            if not is_program(result.file) or language_of(result.file).runner.failed_assertion.search(result.message)
        ]

    def _prepares(self, mutant: Mutant, traffic: Traffic) -> bool:
        """Code may swallow a server's error, and then an assertion fails though no wrong result was seen."""
        known = self._traffic.shapes
        new = {each.sql.shape: each for each in traffic.in_tests if each.is_query and each.sql.shape not in known}
        if mutant.is_sql and not new:
            return False
        return all(self._explains(Sighting(traffic, each)) for each in list(new.values())[:_MOST_STATEMENTS])

    def _explains(self, seen: Sighting) -> bool:
        sql = seen.sent.sql
        place = self._schemas.database(self._code, sql.dialect, seen)
        return place.can_plan(sql.text, _EXPLAIN_SECONDS, is_read=sql.is_read)

    def _survivor(self, mutant: Mutant, traffic: Traffic, change: Change) -> MutantResult:
        """With rows that tell it from the original, if it changes a statement."""
        if pair := self._pair(mutant, traffic):
            with suppress(QuerywrightError):
                comparison = compare_pair(self._schemas, change, pair, _COMPARE_SECONDS)
                if comparison.witnesses:
                    return MutantResult(mutant, "survived", comparison.witnesses[0])
                if pair.path and comparison.complete and comparison.before_returned_rows:
                    return MutantResult(mutant, "equivalent")
        return MutantResult(mutant, "survived")

    def _pair(self, mutant: Mutant, traffic: Traffic) -> Pair | None:
        """A file's query is compared with any values, and a captured one only with those that it was sent with."""
        file = FileChange(mutant.path, mutant.original, mutant.source)
        written = next(
            iter(pair_static(file, *(sql_texts(file.path, text) for text in (file.before, file.after))).pairs), None
        )
        sent = next(iter(pair_captured(self._traffic, traffic, Edited.of([file])).pairs), None)
        if written and sent:
            return replace(written, seen_before=sent.seen_before, seen_after=sent.seen_after)
        return written or sent
