"""Which of the tests' calls are worth replaying for a piece, the likeliest first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from harness.checks.suite.observe import EntryNote
from harness.core.replay import Line
from harness.evidence.replay.differences import words_in
from harness.languages.piece import Code, Piece
from harness.languages.registry import is_program


@dataclass(frozen=True)
class TestCall:
    test: str
    entry: str
    """The request handler, command or function that the test calls."""
    instead: str = ""
    """A function that no test calls, which is called there with borrowed arguments."""
    view: str = ""
    """A view that no test requests. Its addresses are requested at the end of the test."""
    stop_lines: frozenset[Line] = field(default=frozenset(), compare=False)
    """If the test calls the entry several times, the call that runs one of these is replayed."""
    base_stop_lines: frozenset[Line] = field(default=frozenset(), compare=False)
    place: str = field(default="", compare=False)
    """Where in the test that call is made, if that is known."""


def lines_of(statements: Sequence[Code]) -> frozenset[Line]:
    return frozenset((code.path, line) for code in statements for line in code.lines)


def visit(piece: Piece, test: str) -> TestCall:
    old, new = (lines_of(statements[:1]) for statements in (piece.must_run_on_base, piece.must_run))
    return TestCall(test, "", view=f"{piece.path}:{piece.view}", stop_lines=new, base_stop_lines=old)


class TestCalls:
    def __init__(self, notes: Sequence[EntryNote]) -> None:
        """`notes` are in the order of preference among the tests."""
        # A function that other production code calls is judged by what its callers do, if a test goes through one.
        self._notes = sorted(notes, key=lambda note: (not note.is_request, note.is_direct))
        self._lines: dict[tuple[str, str], dict[Line, str]] = {}
        """By test and entry, each line with the place of the first call that ran it."""
        for note in self._notes:
            self._lines.setdefault((note.test, note.entry), {}).setdefault((note.path, note.line), note.place)

    def reaching(self, statements: Sequence[Code]) -> list[TestCall]:
        """Those that run most of the statements come first."""
        wanted = [lines_of([code]) for code in statements]
        runs = {
            call: [ran for each in wanted if (ran := each.intersection(lines))] for call, lines in self._lines.items()
        }
        # The last statement that it runs tells the call that does the work from one that returns early.
        ranked = sorted((call for call in runs if runs[call]), key=lambda call: -len(runs[call]))
        return [
            TestCall(*call, stop_lines=runs[call][-1], place=self._lines[call][min(runs[call][-1])]) for call in ranked
        ]

    def borrowing(self, piece: Piece, tests: Sequence[str]) -> Iterator[TestCall]:
        """Calls of its neighbours, those with the most parameters in common first, and then the ends of `tests`."""
        code = piece.must_run[0]
        name, words = piece.name if piece.kind == "function" else code.function, set(words_in(piece.after))
        # A route's handler goes by its address, and has no name by which to call it.
        owner, name = name.rpartition(".")[0], name if is_program(code.path) and "/" not in name else ""
        neighbours = {
            note.entry: note
            for note in reversed(self._notes)
            if name and note.path == code.path and (not owner or note.entry.startswith(f"{note.module}:{owner}."))
        }
        nearest = sorted(neighbours.values(), key=lambda note: (-len(words.intersection(note.parameters)), note.entry))
        places = [*((note.test, note.entry) for note in nearest[:2]), *((test, "") for test in tests)]
        return (TestCall(test, entry, f"{code.path}:{name}") for test, entry in places if name)
