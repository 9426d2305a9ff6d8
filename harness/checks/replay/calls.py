"""Which of the tests' calls are worth replaying for a piece, the likeliest first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from harness.checks.suite.observe import EntryNote
from harness.core.replay import Line
from harness.evidence.replay.differences import words_in
from harness.languages.piece import Code, Piece


@dataclass(frozen=True)
class TestCall:
    test: str
    entry: str
    """The request handler, command or function that the test calls."""
    instead: str = ""
    """A function that no test calls, which is called there with borrowed arguments."""
    stop_lines: frozenset[Line] = field(default=frozenset(), compare=False)
    """If the test calls the entry several times, the call that runs one of these is replayed."""


def lines_of(statements: Sequence[Code]) -> frozenset[Line]:
    return frozenset((code.path, line) for code in statements for line in code.lines)


class TestCalls:
    def __init__(self, notes: Sequence[EntryNote]) -> None:
        """`notes` are in the order of preference among the tests."""
        # A function that other production code calls is judged by what its callers do, if a test goes through one.
        self._notes = sorted(notes, key=lambda note: (not note.is_request, note.is_direct))

    def reaching(self, piece: Piece, unseen: Sequence[Code], tests: Sequence[str] = ()) -> Iterator[TestCall]:
        """Those of `tests` that call the piece, or else those that run its `unseen` statements."""
        readers = {(code.path, code.function_line) for code in piece.must_run}
        calling = [n for n in self._notes if piece.holds(n.path, n.line) or (n.path, n.line) in readers]
        starts, wanted = lines_of(piece.must_run), lines_of(unseen)
        if tests:
            yield from (TestCall(note.test, note.entry, "", starts) for note in calling if note.test in tests)
            return
        # The first test to run a line is known. Of the others, only that they call the function.
        first = [
            TestCall(n.test, n.entry, "", frozenset([(n.path, n.line)]))
            for n in self._notes
            if (n.path, n.line) in wanted
        ]
        others = [TestCall(note.test, note.entry, "", starts) for note in calling]
        best = [call for call in reversed(first) if others and call.entry == others[0].entry]
        yield from (*best, *(others[:1] if len(unseen) == len(piece.must_run) else ()), *reversed(first), *others)

    def borrowing(self, piece: Piece) -> Iterator[TestCall]:
        """Calls of its neighbours, those with the most parameters in common first."""
        code = piece.must_run[0]
        name, words = piece.name if piece.kind == "function" else code.function, set(words_in(piece.after))
        owner = name.rpartition(".")[0]
        neighbours = {
            note.entry: note
            for note in reversed(self._notes)
            if name and note.path == code.path and (not owner or note.entry.startswith(f"{note.module}:{owner}."))
        }
        for note in sorted(
            neighbours.values(), key=lambda note: (-len(words.intersection(note.parameters)), note.entry)
        ):
            yield TestCall(note.test, note.entry, f"{note.module}:{name}")
