"""The patch that is checked, and what a check gives back."""

import functools
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from harness.checks.account import Claim, doubted
from harness.checks.pairing.changes import ChangedSql, changed_sql
from harness.checks.pieces import cut
from harness.checks.suite.layout import LESSONS_FILE, is_production
from harness.checks.suite.observe import Exercised, RunOptions
from harness.checks.suite.runner import Suite
from harness.checks.suite.selection import Selection
from harness.checks.target import CodeRegion, named_parts
from harness.core.comparison import Comparison
from harness.core.ledger import ChangeKind, Ledger, LedgerEntry
from harness.core.records import Case, CaseReport, Check, Finding
from harness.core.text import counted
from harness.languages.piece import Code, Piece
from harness.languages.records import MODULE_LEVEL
from harness.languages.registry import is_program, reader_of
from harness.project.testing import belongs_to_tests
from harness.workspace.change import Change, FileChange
from harness.workspace.tree import Tree

QUERIES, REHEARSAL = "queries", "migration rehearsal"
"""The names of the checks that execute changed SQL."""
REFERENCE, REFERENCE_FUNCTION = "reference query", "reference function"

MEND_IT = "Mend the findings."
MORE_TIME = "Allow more time, with `max_seconds` under `[limits]` in .querywright.toml."

Shows = Literal["change", "sameness", "less work", "vigilance"]


def writers_part(change: Change, by_people: Sequence[str]) -> Change:
    """What the writer answers for: the change without people's files and the lessons."""
    others = [path for path in change.paths if path in by_people or path == LESSONS_FILE]
    return Change(change.base.with_files_of(change.patched, others), change.patched) if others else change


@dataclass(frozen=True)
class CheckContext:
    """A patch that is to be checked."""

    task: str
    """Empty for a person's change, which has no purpose to show."""
    ledger: Ledger
    change: Change
    all_suites: Sequence[Suite]
    deadline: float
    """On the monotonic clock."""
    further_cases: Sequence[Case] = ()
    """Those of other rounds."""
    by_people: Sequence[str] = ()
    """Paths that people changed on the branch, where no limit on the writer applies."""
    off_limits: Sequence[str] = ()
    """Folders in which a change could not be delivered."""
    installed: Sequence[str] = ()
    """Dependency files that were installed as the patch has them, with a person's approval."""
    thorough: bool = False
    """Run all of a slow suite in spite of findings, since they may be lifted."""
    known_pieces: Sequence[Piece] | None = None
    """For a caller that has cut the change already."""

    @functools.cached_property
    def own_change(self) -> Change:
        return writers_part(self.change, self.by_people)

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def suites(self) -> Sequence[Suite]:
        """The projects that the patch touches. A change outside them all may concern any."""
        touched = [s for s in self.all_suites if any(map(s.prepared.project.holds, self.change.paths))]
        shared = [p for p in self.change.paths if not any(s.prepared.project.holds(p) for s in self.all_suites)]
        return self.all_suites if not touched or any(map(is_production, shared)) else touched

    def label(self, name: str, suite: Suite) -> str:
        return name if len(self.all_suites) == 1 else f"{name} in {suite.prepared.project.path}"

    @functools.cached_property
    def pieces(self) -> Sequence[Piece]:
        if self.known_pieces is not None:
            return self.known_pieces
        trees = (self.change.base, self.change.patched)
        return cut(
            self.change, {path for s in self.all_suites for tree in trees for path in s.prepared.schema_paths(tree)}
        )

    @functools.cached_property
    def code(self) -> list[Piece]:
        """The pieces that have to be examined."""
        return [piece for piece in self.pieces if not piece.unrelated]

    @functools.cached_property
    def selection(self) -> Selection:
        return Selection(self.change, self.pieces)

    @functools.cached_property
    def unfixed(self) -> Tree:
        """The base with the patch's tests."""
        tests = [piece.path for piece in self.pieces if piece.kind == "test"]
        return self.change.base.with_files_of(self.change.patched, tests)

    def code_of(self, suite: Suite) -> list[Piece]:
        """What lies outside every project may concern any."""

        def is_shared(path: str) -> bool:
            return not any(each.prepared.project.holds(path) for each in self.all_suites)

        return [piece for piece in self.code if suite.prepared.project.holds(piece.path) or is_shared(piece.path)]

    @functools.cached_property
    def production(self) -> list[FileChange]:
        """The files in which more than comments changed."""
        paths = {piece.path for piece in self.code}
        return [file for file in self.change.texts if file.path in paths]

    @functools.cached_property
    def test_files(self) -> list[str]:
        """The programs among the patched tree's tests."""
        return [path for path in self.change.patched.files if is_program(path) and belongs_to_tests(path)]

    @functools.cached_property
    def sql(self) -> list[ChangedSql]:
        readable = {piece.path for piece in self.code if piece.sql_after}
        return [sql for file in self.production if file.path in readable for sql in changed_sql(file)]

    @functools.cached_property
    def changed_functions(self) -> list[tuple[str, str]]:
        """By path and name."""
        programs = (file for file in self.production if is_program(file.path))
        scopes = {f.path: sorted(reader_of(f.path).changed_definitions(f) or {MODULE_LEVEL}) for f in programs}
        return [(path, scope.rpartition(".")[2]) for path in scopes for scope in scopes[path]]

    @functools.cached_property
    def named_target(self) -> list[CodeRegion]:
        """What the task asks to have tested, as far as it says."""
        if "test" not in self.ledger.kinds:
            return []
        steps = [f"{step.text} {step.quote}" for step in self.ledger.steps if step.kind == "test"]
        return named_parts(" ".join(steps) or self.task, self.change.patched)

    @functools.cached_property
    def watching(self) -> RunOptions:
        """Has a run note what it reaches of the changed code."""
        statements = [code for piece in self.code for code in piece.must_run]
        readers = [(code.path, code.function, code.function_line) for code in statements if code.function_line]
        return self._watch(statements, [*self._functions(lambda piece: piece.lines), *readers])

    @functools.cached_property
    def watching_base(self) -> RunOptions:
        """The functions that read a changed value may stand on other lines there."""
        readers = [
            (code.path, code.function, 0) for piece in self.code for code in piece.must_run if code.function_line
        ]
        statements = [code for piece in self.code for code in piece.must_run_on_base]
        return self._watch(statements, [*self._functions(lambda piece: piece.old_lines), *readers])

    def _functions(self, lines_of: Callable[[Piece], Sequence[range]]) -> list[tuple[str, str, int]]:
        functions = (piece for piece in self.code if piece.kind == "function")
        return [(f.path, f.name.rpartition(".")[2], lines.start) for f in functions for lines in lines_of(f)]

    def _watch(self, statements: Iterable[Code], functions: Sequence[tuple[str, str, int]]) -> RunOptions:
        paths = [*(path for path, _ in self.changed_functions), *(path for path, _, _ in functions)]
        lines: dict[str, list[int]] = {path: [] for path in paths}
        for code in statements:
            lines.setdefault(code.path, []).extend(code.lines)
        return RunOptions(watch=lines, functions=sorted(set(functions)))

    @property
    def only_refactors(self) -> bool:
        """Whether nothing at all may behave differently. Beside a fix, something must."""
        return set(self.ledger.kinds) - {"test"} == {"refactor"}


@dataclass(frozen=True)
class Demonstration:
    """An execution that may show the patch's purpose."""

    shows: Shows
    source: str
    base_errors: Sequence[str] = ()
    """How each test, or the case, failed on the base."""
    reach: Exercised | None = None


@dataclass(frozen=True)
class Purpose:
    """Whether the patch was shown to do one kind of thing that the task asks for."""

    kind: ChangeKind
    shown_by: Sequence[Demonstration]
    """Those that count."""
    detail: str


@dataclass(frozen=True)
class CheckResult:
    check: Check | None = None
    """None where the check does not apply."""
    findings: Sequence[Finding] = ()
    gaps: Sequence[str] = ()
    demonstration: Demonstration | None = None
    compared: Sequence[Comparison] = ()
    incomplete: bool = False
    """Whether a part of the check could not run, which its findings would otherwise hide."""
    unpaired: int = 0
    """Changed statements that had no counterpart to be compared with."""
    claims: Sequence[Claim] = ()
    """The pieces that it examined, and those of which it could not see all."""
    advice: Sequence[Finding] = ()
    """What the writer could do better, though it does not rule out `verified`."""
    case: CaseReport | None = None
    purposes: Sequence[Purpose] = ()
    replayed: Sequence[Piece] = ()
    """The pieces whose calls were compared as a whole."""
    kept: Mapping[LedgerEntry, str] = field(default_factory=dict)
    """The constraints that it showed, each with what ran."""

    @classmethod
    def of_findings(cls, name: str, findings: Sequence[Finding], if_clean: str) -> "CheckResult":
        if findings:
            return cls(Check(name=name, outcome="failed", detail=counted(len(findings), "new finding")), findings)
        return cls(Check(name=name, outcome="passed", detail=if_clean))

    @classmethod
    def skipped(cls, name: str, reason: str, pieces: Iterable[Piece] = (), remedy: str = MORE_TIME) -> "CheckResult":
        """For a check that applies and could not run. It rules out `verified`, and leaves `pieces` unexamined."""
        check = Check(name=name, outcome="skipped", detail=reason)
        claims = doubted(pieces, reason, remedy, is_up_to_the_writer=False)
        return cls(check, gaps=[f"Not run: {name}. {reason}"], claims=claims)
