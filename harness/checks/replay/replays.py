"""Replays calls until every changed line and statement has been seen, or no call is left that might show one."""

import functools
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from harness.checks.pairing.changes import fragments, holds_all
from harness.checks.pairing.traffic import Traffic
from harness.checks.replay.calls import TestCall, TestCalls, lines_of, visit
from harness.checks.replay.rivals import rivals_of
from harness.checks.replay.stopped_case import stopped_case
from harness.checks.replay.stopped_test import StoppedProcess, stopped_test
from harness.checks.suite.both_sides import BothSides
from harness.checks.suite.cases import CheckedCase
from harness.checks.suite.observe import LineCoverage, Observed, ReplayOptions, RunOptions, TestOutcome
from harness.checks.suite.sides import SuiteRuns
from harness.core.engines import Engine
from harness.core.kinds import FindingKind
from harness.core.replay import Replay
from harness.evidence.deadline import Deadline, OutOfTime
from harness.evidence.replay.differences import words_in
from harness.evidence.replay.entry import replay
from harness.evidence.replay.interfaces import NotReplayable, RowStore, StoppedTest
from harness.evidence.replay.search import ChangedCode
from harness.languages.piece import Code, Piece
from harness.sql.parse import Sql

_MOST_CALLS_A_PIECE = 5
_MOST_TELLING_CALLS = 2
_MOST_FAILURES_A_FOLDER = 3
_SHARE_OF_TIME = 0.5
_ASKS = re.compile(r"\b(?:if|elif|while|match|switch|and|or)\b|&&|\|\||\?")
_CATCHES = re.compile(r"(?i)except|catch|suppress|retry")


@dataclass(frozen=True)
class ReplayedCall:
    piece: Piece
    """The one for which it was chosen."""
    call: TestCall
    replay: Replay


@dataclass
class Replays:
    calls: list[ReplayedCall] = field(default_factory=list)
    obstacles: dict[Piece, str] = field(default_factory=dict)
    """Why a piece's first call could not be replayed."""
    ran_out_of_time: list[Piece] = field(default_factory=list)
    told_apart_by: dict[Piece, str] = field(default_factory=dict)
    """For a changed query, a test of the patch's that fails on the base's code."""
    undecided: list[Piece] = field(default_factory=list)
    """Those with a condition that comes or goes, and that neither replay nor a test has seen to decide anything."""
    _coverage: dict[tuple[int, bool], LineCoverage] = field(default_factory=dict)
    """By the number of calls so far, and the side. It is asked for once for every statement of the tests."""

    @property
    def _thorough(self) -> list[Replay]:
        return [each.replay for each in self.calls if each.replay.complete and each.replay.uses_the_database]

    def coverage(self, *, on_base: bool = False) -> LineCoverage:
        if (key := (len(self.calls), on_base)) not in self._coverage:
            lines = (line for each in self._thorough for line in (each.base_lines if on_base else each.lines))
            self._coverage[key] = LineCoverage(lines=frozenset(lines))
        return self._coverage[key]

    def unseen(self, piece: Piece) -> list[Code]:
        old, new = self.coverage(on_base=True), self.coverage()
        unseen = [code for code in piece.must_run if not new.ran(code.path, code.lines)]
        return unseen or [code for code in piece.must_run_on_base if not old.ran(code.path, code.lines)]

    def has_examined(self, piece: Piece) -> bool:
        return bool(piece.must_run or piece.must_run_on_base) and not self.unseen(piece)

    def has_entered(self, piece: Piece) -> bool:
        """Whether its calls were replayed in earnest, though perhaps not into every branch."""
        seen = self.coverage()
        is_chosen = any(each.piece is piece and each.replay in self._thorough for each in self.calls)
        return is_chosen or (
            bool(piece.must_run) and all(seen.ran(code.path, code.lines) for code in piece.must_run[:2])
        )

    def may_borrow_for(self, piece: Piece) -> bool:
        """Neighbours mostly take the same kinds of argument, and each try starts two processes."""
        folder = posixpath.dirname(piece.path)
        beside = {each for each in self.obstacles if posixpath.dirname(each.path) == folder and each is not piece}
        return sum(not self.has_entered(each) for each in beside) < _MOST_FAILURES_A_FOLDER

    def has_sent(self, sql: Sql) -> bool:
        return any(sql.shape in each.shapes for each in self._thorough)

    def has_found(self, kind: FindingKind, piece: Piece) -> bool:
        return any(
            witness.kind == kind for each in self.calls if each.piece is piece for witness in each.replay.witnesses
        )

    def shows_a_difference(self, piece: Piece) -> bool:
        lines = lines_of(piece.must_run)
        witnesses = ((each.piece, witness) for each in self.calls for witness in each.replay.witnesses)
        return any(piece is chosen or not lines.isdisjoint(witness.lines) for chosen, witness in witnesses)

    def tells_the_sides_apart(self, piece: Piece) -> bool:
        """Even if they end alike."""
        own = (each for each in self._thorough if not lines_of(piece.must_run).isdisjoint(each.lines))
        return self.shows_a_difference(piece) or any(each.took_other_ways for each in own)


def replay_calls(sides: SuiteRuns, both: BothSides, engine: Engine, cases: Sequence[CheckedCase]) -> Replays:
    replays, replayer = Replays(), _Replayer(sides, both, engine, cases)
    tried: set[TestCall] = set()
    for piece in (piece for piece in replayer.pieces if piece.view or (piece.must_run and not piece.is_new)):
        for _ in range(_MOST_CALLS_A_PIECE):
            call = next((call for call in replayer.wanted(piece, replays) if call not in tried), None)
            if not call or replays.shows_a_difference(piece):
                break
            tried.add(call)
            try:
                replays.calls.append(ReplayedCall(piece, call, seen := replayer.run(piece, call)))
                if seen.ran_out_of_time:
                    raise OutOfTime
                if not seen.uses_the_database and sum(each.piece is piece for each in replays.calls) > 1:
                    break
            except NotReplayable as error:
                replays.obstacles.setdefault(piece, str(error))
            except OutOfTime:
                replays.ran_out_of_time.append(piece)
                break
        if not sides.context.task and (test := replayer.reading_otherwise(piece)):
            replays.told_apart_by[piece] = test
    for piece in (piece for piece in replayer.pieces if piece.lone_condition and replays.has_entered(piece)):
        if not (cases or replayer.telling(piece) or replays.tells_the_sides_apart(piece)):
            replays.undecided.append(piece)
    return replays


@dataclass
class _Replayer:
    sides: SuiteRuns
    both: BothSides
    engine: Engine
    cases: Sequence[CheckedCase]

    @functools.cached_property
    def pieces(self) -> list[Piece]:
        code = self.sides.context.code_of(self.sides.suite)
        return [piece for piece in code if piece.kind in ("function", "value") and not piece.inert]

    @functools.cached_property
    def _calls(self) -> TestCalls:
        """Of tests that pass on the patch and load on the base. Those that pass there too come first."""
        after = self.sides.after
        on_base = {note.test: self._outcome_on_base(note.test) for note in after.entries}
        notes = [note for note in after.entries if after.outcome(note.test) == "passed" and on_base[note.test]]
        sent = self._sent_by_changed_code

        def preference(test: str) -> tuple[bool, int, int, str]:
            """The more a call writes and asks, the more can go wrong in it."""
            shapes = {each.shape: bool(each.writes) for each in sent.get(test, ())}
            return on_base[test] != "passed", -sum(shapes.values()), -len(shapes), test

        ranks = {test: preference(test) for test in on_base}
        by_cases = [note for case in self.cases for note in case.entries]
        return TestCalls([*sorted(notes, key=lambda note: ranks[note.test]), *by_cases])

    def _outcome_on_base(self, test: str) -> TestOutcome | None:
        """For one that did not run beside the patch, the base's own run speaks."""
        if not self.both.before:
            return None
        outcome, is_left_out = self.both.before[0].observed.outcome(test), test not in (self.both.tests or [test])
        return outcome or (self.sides.before.outcome(test) if is_left_out and self.sides.before else None)

    def wanted(self, piece: Piece, replays: Replays) -> Iterator[TestCall]:
        """For the statements that only the patch sends, and then for its lines that no replay has aimed at."""
        reaching = self._calls.reaching(piece.must_run)
        if not any(self._gets_there_on_base(piece, call.test) for call in reaching):
            # The patch may also have put the function behind the call at which such a test fails.
            yield from reaching[:1]
            if (
                piece.view
                and not (replays.has_examined(piece) or self._shows_in_tests(piece))
                and replays.may_borrow_for(piece)
            ):
                yield from (visit(piece, test) for test in self._filling(piece))
            is_callable = piece.must_run and not piece.is_new
            if is_callable and piece.may_send and replays.unseen(piece) and replays.may_borrow_for(piece):
                yield from self._calls.borrowing(piece, self._filling(piece))
            return
        aimed_at = {line for each in replays.calls if each.replay.uses_the_database for line in each.call.stop_lines}
        unseen = [code for code in replays.unseen(piece) if code in piece.must_run]
        # Writes come first, since those are raced too.
        for writes in (True, False):
            for call in reaching:
                if any(bool(sql.writes) == writes and not replays.has_sent(sql) for sql in self._new_in(call.test)):
                    yield call
        if not replays.has_entered(piece):
            yield from reaching
        yield from self._calls.reaching([code for code in unseen if lines_of([code]).isdisjoint(aimed_at)])
        yield from self._sending_what_it_built(piece, reaching, replays)
        yield from self.telling(piece)[:_MOST_TELLING_CALLS]

    def _shows_in_tests(self, piece: Piece) -> bool:
        """For a queryset: whether the tests send another statement on its table, which is then compared."""
        traffic = (self.both.after and self.both.after.traffic) or Traffic()
        sent = (
            each.sql for test, queries in traffic.queries.items() if self._outcome_on_base(test) for each in queries
        )
        return any(sql.shape not in self._base_shapes and any(map(piece.is_of_table, sql.tables)) for sql in sent)

    def _gets_there_on_base(self, piece: Piece, test: str) -> bool:
        """A test of the patch's may fail there before it calls the function."""
        base = self.both.before[0].observed if self.both.before else None
        if not (base and base.traffic and base.outcome(test) == "failed" and piece.kind == "function"):
            return True
        return any(piece.holds(span.path, span.line, on_base=True) for span in base.traffic.calls_in(test))

    def _sending_what_it_built(self, piece: Piece, reaching: Sequence[TestCall], replays: Replays) -> list[TestCall]:
        """Code that only builds a query has returned before that is sent, so all that is known is the test.

        The fewer calls a test makes, the likelier each is the one. It mostly makes that one last.
        """
        calls = Counter(call.test for call in reaching)
        queries = self.both.after.traffic.queries if self.both.after and self.both.after.traffic else {}
        old, new = ({fragments(each.text) for each in side} for side in (piece.sql_before, piece.sql_after))
        unsent = {
            test
            for test in calls
            if not self._sent_by_changed_code.get(test)
            for each in queries.get(test, ())
            if not replays.has_sent(each.sql)
            if each.sql.shape not in self._base_shapes or any(holds_all(each.text, text) for text in new - old if text)
        }
        return sorted((call for call in reversed(reaching) if call.test in unsent), key=lambda call: calls[call.test])

    def _new_in(self, test: str) -> list[Sql]:
        """What the changed code sends in that test on the patch alone. A set-up may send the same on both sides."""
        old = {sql.shape for sql in self._sent_on_base.get(test, ())}
        return [sql for sql in self._sent_by_changed_code.get(test, ()) if sql.shape not in old]

    def telling(self, piece: Piece) -> list[TestCall]:
        """The calls of tests that fail on the base's code. Their arguments and rows tell the sides apart."""
        before = self.both.before[:1]
        reaching = self._calls.reaching(piece.must_run)
        return [call for call in reaching if before and before[0].observed.outcome(call.test) == "failed"]

    def reading_otherwise(self, piece: Piece) -> str:
        """One of those tests in which the changed code only reads, and does so with another query than the base's."""
        if any(each.kind in ("migration", "schema") for each in self.sides.context.code):
            return ""  # The test most likely misses a new column, which is no difference.
        for call in self.telling(piece):
            sent = self._sent_by_changed_code.get(call.test, ())
            counts_queries = "quer" in self.both.before[0].observed.message(call.test).lower()
            is_other = any(each.shape not in self._base_shapes for each in sent)
            if is_other and not (counts_queries or any(each.writes for each in sent)):
                return call.test
        return ""

    def _filling(self, piece: Piece) -> list[str]:
        """The test that uses most of the tables that the piece seems to name."""
        words = [*words_in(piece.after or piece.before), *re.findall(r"[A-Z]?[a-z]+", piece.view)]
        after, names = self.sides.after, {word.lower().removesuffix("s") for word in words}

        def fitness(test: str) -> tuple[int, int]:
            tables = {table for each in after.map.queries_of(test) for table in each.tables}
            return sum(not names.isdisjoint(table.removesuffix("s").split("_")) for table in tables), len(tables)

        on_base = self.both.before[0].observed if self.both.before else after
        tests = [
            test
            for test in after.having("passed")
            if after.map.queries_of(test) and on_base.outcome(test) in ("passed", None)
        ]
        return sorted(sorted(tests), key=fitness, reverse=True)[:1]

    @functools.cached_property
    def _base_shapes(self) -> set[str]:
        return {shape for run in self.both.before if run.observed.traffic for shape in run.observed.traffic.shapes}

    @functools.cached_property
    def _sent_by_changed_code(self) -> dict[str, list[Sql]]:
        """By test, on the patch."""
        return _sent_in_calls(self.both.after)

    @functools.cached_property
    def _sent_on_base(self) -> dict[str, list[Sql]]:
        return {test: sent for run in reversed(self.both.before) for test, sent in _sent_in_calls(run.observed).items()}

    def run(self, piece: Piece, call: TestCall) -> Replay:
        context, suite = self.sides.context, self.sides.suite.private
        deadline = Deadline(context.seconds_left * _SHARE_OF_TIME)
        deadline.check()
        engine = self._engine_of(piece)
        files = self.sides.after.files_of([call.test])
        options = RunOptions(only_tests=[call.test], only_files=files, alone=True, serial=True, timeline=True)
        options = options.but(test_files=context.test_files)
        with ExitStack() as stack:
            tests = []
            for tree, on_base in ((context.unfixed, True), (context.change.patched, False)):
                wanted = ReplayOptions(
                    test=call.test,
                    entry=call.entry,
                    instead=call.instead,
                    view=call.view,
                    place=call.place,
                    lines=self._watched(on_base),
                )
                if case := next((each.tried.case for each in self.cases if each.name == call.test), None):
                    stopped = stopped_case(context, case, suite.prepared, tree, wanted, deadline)
                else:
                    test_env = stack.enter_context(suite.prepared.test_env(tree))
                    stopped = stopped_test(test_env, self.sides.command, options, wanted, deadline)
                tests.append(stack.enter_context(stopped))

            def open_store(test: StoppedTest) -> RowStore:
                assert isinstance(test, StoppedProcess)
                return stack.enter_context(test.row_store(engine))

            return replay(
                (tests[0], tests[1]), open_store, self._code(piece), (call.base_stop_lines, call.stop_lines), deadline
            )

    def _engine_of(self, piece: Piece) -> Engine:
        """In a project with two databases, the one that the piece uses. One branch of it must not vouch for another."""
        after = (self.both.after and self.both.after.traffic) or Traffic()
        spans = (span for span in after.spans if span.kind == "call" and piece.holds(span.path, span.line))
        engines = {each.received.engine for span in spans for each in after.during(span)}
        if len(engines) > 1:
            raise NotReplayable("it uses two databases, and replay resets only one")
        return next(iter(engines), self.engine)

    def _watched(self, on_base: bool) -> dict[str, list[int]]:
        """All of each changed function, since a data set that takes a new branch there is worth varying."""
        watched: dict[str, list[int]] = {}
        for piece in self.pieces:
            statements = piece.must_run_on_base if on_base else piece.must_run
            bodies = [Code(piece.path, lines) for lines in (piece.old_lines if on_base else piece.lines)]
            for path, line in lines_of([*statements, *bodies]):
                watched.setdefault(path, []).append(line)
        return watched

    def _code(self, piece: Piece) -> ChangedCode:
        # The first statement may only stand for the function's call.
        is_edited = len(piece.must_run) == 1 and piece.line in piece.must_run[0].lines
        changed = piece.must_run[1:] if piece.kind == "function" and not is_edited else piece.must_run
        lines = lines_of(changed or (() if piece.must_run_on_base else piece.must_run))
        rivals = functools.partial(rivals_of, piece, known=self.sides.after.map, tree=self.sides.context.change.patched)
        return ChangedCode(
            lines,
            lines_of(piece.must_run_on_base),
            self._wording,
            "sort" in piece.before,
            rivals,
            bool(_CATCHES.search(piece.before)),
            ([lines_of([code]) for code in piece.must_run_on_base], [lines_of([code]) for code in piece.must_run]),
            self._names_in(piece),
        )

    def _names_in(self, piece: Piece) -> list[str]:
        change, lines = self.sides.context.change, list[str]()
        for tree, spans in ((change.base, piece.old_lines), (change.patched, piece.lines)):
            source = tree.text(piece.path).split("\n")
            lines += (line for span in spans for line in source[span.start - 1 : span.stop - 1])
        names = re.findall(r"\w+", " ".join([*filter(_ASKS.search, lines), *lines]))
        # An ORM's `owner` is the column `owner_id`.
        return [each for name in dict.fromkeys(names) for each in (name, f"{name}_id")]

    @functools.cached_property
    def _wording(self) -> frozenset[str]:
        files = self.sides.context.production
        old, new = (_words(texts) for texts in ([file.before for file in files], [file.after for file in files]))
        return frozenset([*(old - new), *(new - old)])


def _sent_in_calls(run: Observed | None) -> dict[str, list[Sql]]:
    traffic = (run and run.traffic) or Traffic()
    return {
        test: [each.sql for call in traffic.calls_in(test) for each in traffic.during(call) if each.is_query]
        for test in traffic.queries
    }


def _words(texts: Sequence[str]) -> Counter[str]:
    return Counter(word for text in texts for word in words_in(text))
