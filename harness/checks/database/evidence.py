"""What the checks on the database share: the captured statements, whose they are, and databases to try them on."""

import functools
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from harness.checks.context import CheckContext
from harness.checks.database.captures import Capture, capture_case, capture_tests
from harness.checks.database.causes import causes_in
from harness.checks.database.schema_effects import ChangedObject, Question, SchemaChange
from harness.checks.database.schemas import Schemas
from harness.checks.pairing.captured_pairs import Edited, pair_captured
from harness.checks.pairing.changes import fragments, holds_all
from harness.checks.pairing.pair import Pairing, Sighting, Unpaired
from harness.checks.pairing.traffic import Span
from harness.checks.replay.replays import Replays
from harness.checks.suite.both_sides import BothSides
from harness.checks.suite.cases import CheckedCase
from harness.checks.suite.runner import Suite
from harness.core.errors import QuerywrightError
from harness.core.sizes import MOST_BYTES, NO_SIZES, SIZES_FILE, SizesFile
from harness.core.text import decode_text
from harness.dialects.database import Database
from harness.languages.piece import Piece
from harness.project import PreparedProject

_LEAST_SECONDS = 1.0
# What is left for the checks that follow, and for the report.
_SHARE_OF_TIME = 0.9


@dataclass
class Evidence:
    context: CheckContext
    suite: Suite
    prepared: PreparedProject
    schemas: Schemas
    cases: Sequence[CheckedCase]
    captures: Sequence[Capture]
    """The cases' come first."""
    replays: Replays
    schema_changes: list[SchemaChange] = field(default_factory=list)
    """Filled by the checks on migrations and schema files, which come first."""
    compared_ddl: set[str] = field(default_factory=set)
    """The statements that only one side's code sends, and whose whole effect is among the changes to the schema."""
    compared_texts: set[frozenset[str]] = field(default_factory=set)
    """The fragments of each query that was compared as it stands in a file, on either side."""

    @classmethod
    def of(
        cls,
        context: CheckContext,
        suite: Suite,
        both: BothSides,
        cases: Sequence[CheckedCase],
        replays: Replays | None,
        servers: ExitStack,
    ) -> "Evidence":
        prepared = suite.for_engines.prepared
        cases = [each for each in cases if prepared.project.holds(each.tried.case.code_path)]
        captures = [*(capture_case(context, prepared, each) for each in cases), *capture_tests(both)]
        return cls(context, suite, prepared, Schemas(prepared, servers), cases, captures, replays or Replays())

    def seconds(self) -> float:
        """The deadline for one search. Its work is fixed, so this can only cut it short."""
        if self.context.seconds_left < _LEAST_SECONDS:
            raise QuerywrightError("The time limit was reached.")
        return self.context.seconds_left * _SHARE_OF_TIME

    def name(self, check: str) -> str:
        return self.context.label(check, self.suite)

    def add_schema_change(
        self, old: Database, new: Database, sources: Sequence[Piece], *, is_rehearsed: bool
    ) -> SchemaChange:
        """For the later checks to examine. The caller yields its `claims`, which put its objects into the account."""
        known = frozenset(each for earlier in self.schema_changes for each in earlier.changes)
        causes = causes_in(self.context.change.texts, sources)
        self.schema_changes.append(SchemaChange(old, new, old.catalog(), new.catalog(), is_rehearsed, causes, known))
        return self.schema_changes[-1]

    def asking(self, question: Question) -> Iterator[tuple[SchemaChange, list[ChangedObject]]]:
        """Each change to the schema that raises the question, with the objects that do."""
        return ((change, objects) for change in self.schema_changes if (objects := change.asking(question)))

    @functools.cached_property
    def sizes(self) -> SizesFile:
        """The project's own, or else the repository's. They are the base's, so that a patch cannot excuse itself."""
        base = self.context.change.base
        for path in (posixpath.normpath(f"{self.prepared.project.path}/{SIZES_FILE}"), SIZES_FILE):
            if path in base.files:
                return SizesFile.read(decode_text(base.read(path), path, MOST_BYTES), path)
        return NO_SIZES

    @functools.cached_property
    def pieces(self) -> list[Piece]:
        return self.context.code_of(self.suite)

    @functools.cached_property
    def senders(self) -> list[Piece]:
        """The pieces that can change which statements the code sends."""
        return [piece for piece in self.pieces if piece.kind not in ("migration", "schema", "dependencies")]

    @functools.cached_property
    def one_sided_columns(self) -> set[str]:
        """Those that the schema gains or loses."""
        return {column for change in self.schema_changes for column in change.columns_on_one_side()}

    @functools.cached_property
    def edited(self) -> Edited:
        return Edited.of(self.context.production)

    @functools.cached_property
    def captured(self) -> Pairing:
        pairings = [pair_captured(capture.before, capture.after, self.edited) for capture in self.captures]
        pairs = {(pair.before.shape, pair.after.shape): pair for each in reversed(pairings) for pair in each.pairs}
        return Pairing(list(pairs.values()), [each for pairing in pairings for each in pairing.unpaired])

    @functools.cached_property
    def unpaired(self) -> list[Unpaired]:
        """The statements without a counterpart that replay has not judged."""
        unpaired = self.captured.unpaired
        return [
            each
            for each in unpaired
            if not (each.seen and self.is_overruled(each.seen, on_base=each.only_in == "base"))
        ]

    @functools.cached_property
    def unpaired_by_test(self) -> dict[str, list[Unpaired]]:
        found = defaultdict(list)
        for each in self.captured.unpaired:
            found[each.seen.test if each.seen else ""].append(each)
        return found

    @functools.cached_property
    def added_reads(self) -> set[str]:
        """The patterns of new reads that replace nothing, since some test sends them and loses no read."""
        passed = {test for capture in self.captures for test in capture.before.passed & capture.after.passed}
        return {
            each.sql.pattern
            for test, unpaired in self.unpaired_by_test.items()
            if test in passed and not any(each.only_in == "base" for each in unpaired)
            for each in unpaired
            if each.only_in == "patch" and each.sql.is_read
        }

    def sent_by(self, seen: Sighting, *, on_base: bool = False) -> list[Piece]:
        """The pieces that were running when a statement was sent, the innermost first, and those that hold its text."""
        running = [piece for call in reversed(seen.calls) for piece in self.called(call, on_base=on_base)]
        holding = [piece for piece, text in self._texts[on_base] if holds_all(seen.sent.text, text)]
        # Two functions may hold the same text, and then the one that ran is the one that sent it.
        holding = [piece for piece in holding if piece in running] or holding
        return list(dict.fromkeys([*holding, *running]))

    def suspects(self, seen: Sighting, *, on_base: bool = False) -> list[Piece]:
        """Those that may be why a statement changed. An ORM may send it long after the call that built it."""
        known, tables = self.sent_by(seen, on_base=on_base), seen.sent.sql.tables
        querysets = [each for each in self.senders if any(map(each.is_of_table, tables))]
        if known and not querysets:
            return known
        calls = seen.traffic.calls_in(seen.test)
        called = {piece for call in calls for piece in self.called(call, on_base=on_base)}
        if querysets and all(piece.is_new or piece.model for piece in known or called):
            return list(dict.fromkeys([*querysets, *known]))
        if known:
            return known
        unwatched = {piece for piece in self.senders if not any(code.function for code in piece.must_run)}
        return [piece for piece in self.senders if piece in (called or unwatched)] or self.senders or self.pieces

    def is_overruled(self, seen: Sighting, *, on_base: bool = False) -> bool:
        """Whether replay has judged the calls behind a statement, which says more than comparing the statement."""
        replays, suspects = self.replays, self.suspects(seen, on_base=on_base)
        if any(map(replays.shows_a_difference, senders := self.sent_by(seen, on_base=on_base))):
            return True
        if any(each.kind == "function" and replays.has_entered(each) for each in senders):
            suspects = [each for each in suspects if each.kind != "value"]  # They took part in the replayed calls.
        # What is sent outside the changed code follows from what that returned, unless its text stands there.
        is_covered = (
            not (seen.calls or senders) or replays.has_sent(seen.sent.sql) or seen.sent.sql.shape in self._shared_shapes
        )
        # A test that fails on one side takes another way there, and replay has said what that amounts to.
        is_covered |= any(seen.test in each.before.passed ^ each.after.passed for each in self.captures)
        return all(replays.shows_a_difference(each) or (is_covered and replays.has_entered(each)) for each in suspects)

    @functools.cached_property
    def _shared_shapes(self) -> set[str]:
        old, new = (
            {s for side in sides for s in side.shapes}
            for sides in zip(*((c.before, c.after) for c in self.captures), strict=True)
        )
        return old & new

    def called(self, call: Span, *, on_base: bool = False) -> list[Piece]:
        """The function that the call is of, and the changed values that it reads."""
        return [
            piece
            for piece in self.senders
            if (piece.kind == "function" and piece.holds(call.path, call.line, on_base=on_base))
            or (piece.kind == "value" and any((c.path, c.function) == (call.path, call.name) for c in piece.must_run))
        ]

    @functools.cached_property
    def _texts(self) -> dict[bool, list[tuple[Piece, frozenset[str]]]]:
        """The SQL that only the base has, and that only the patch has."""
        found: dict[bool, list[tuple[Piece, frozenset[str]]]] = {True: [], False: []}
        for piece in self.senders:
            old, new = ({fragments(each.text) for each in side} for side in (piece.sql_before, piece.sql_after))
            found[True] += [(piece, text) for text in old - new if text]
            found[False] += [(piece, text) for text in new - old if text]
        return found
