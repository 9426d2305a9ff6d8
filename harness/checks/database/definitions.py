"""Views, functions, triggers, defaults and table engines are compared by what they do on a database of each side.

It does not matter how the change was written, and an equal rewrite is the same. A column that is added at the end of a
view is no difference. A removed function counts only if code or another object still names it.

An object stays unexamined if nothing can set it off, if its code loses a lock, or if it is edited and uses NOTIFY,
dblink, HTTP or DDL. So does one that differs and uses a column that the migration fills, since the rows are loaded into
each schema and not migrated.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from harness.checks.account import BY_HAND, Claim, Unexamined, doubted
from harness.checks.context import CheckResult
from harness.checks.database.comparing import finding_of, strictly
from harness.checks.database.consequence import consequence, effect
from harness.checks.database.evidence import Evidence
from harness.checks.database.schema_effects import ChangedObject, SchemaChange
from harness.checks.runs import per_database
from harness.core.comparison import Comparison, Witness
from harness.core.details import RowDetails
from harness.core.errors import QuerywrightError
from harness.core.records import Check, Finding, Outcome
from harness.core.text import counted, listed, lower_words, one_line
from harness.dialects.objects import bare_name
from harness.evidence.compare.exercises import Exercise
from harness.evidence.compare.queries import DRAWN
from harness.evidence.compare.versions import ONLY_THE_LOAD, compare_versions
from harness.languages.references import References
from harness.migrations.trees import is_migration
from harness.project.testing import belongs_to_tests
from harness.sql.parse import parse

NAME = "views and functions"
_FULL_SEARCHES = 2
"""An object with more exercises than this shares out their data sets."""
_PROSE = (".md", ".rst", ".txt")


@per_database
def check(evidence: Evidence) -> Iterator[CheckResult]:
    patch = evidence.context.change

    def is_code(path: str) -> bool:
        is_schema = path in evidence.prepared.schema_paths(patch.patched) or is_migration(path, patch.patched)
        return not (is_schema or path.lower().endswith(_PROSE) or belongs_to_tests(path))

    behaviours = Behaviours(evidence.seconds, References(patch.patched, is_code).mentions)
    for change, objects in evidence.asking("behaviour"):
        behaviours.examine(change, objects)
    yield behaviours.result(evidence.name(NAME))


@dataclass
class Behaviours:
    seconds: Callable[[], float]
    is_named: Callable[[str], bool]
    """Whether the application's code has the word."""
    _claims: list[Claim] = field(default_factory=list)
    _comparisons: dict[tuple[int, Exercise], Comparison] = field(default_factory=dict)
    _findings: dict[tuple[str, str], Finding] = field(default_factory=dict)
    _gaps: list[str] = field(default_factory=list)

    def examine(self, change: SchemaChange, objects: Sequence[ChangedObject]) -> None:
        for each in objects:
            try:
                self._claims += self._examine(change, each)
            except QuerywrightError as error:
                reason = f"It {each.verb}, and was not compared: {one_line(str(error))}"
                self._claims += doubted([each.piece], reason, BY_HAND)

    def result(self, name: str) -> CheckResult:
        if not (comparisons := list(self._comparisons.values())):
            return CheckResult(claims=self._claims)
        findings = list(self._findings.values())
        is_partial = any(isinstance(each, Unexamined) for each in self._claims)
        outcome: Outcome = "failed" if findings else "skipped" if is_partial else "passed"
        labels = listed(list(dict.fromkeys(exercise.label for _, exercise in self._comparisons)))
        data_sets = counted(sum(each.data_sets for each in comparisons), "generated data set")
        detail = f"Compared on a database of each side, on {data_sets}: {labels}. "
        detail += f"{counted(len(findings), 'difference')}." if findings else "No difference found."
        check, gaps = Check(name=name, outcome=outcome, detail=detail), list(dict.fromkeys(self._gaps))
        return CheckResult(check, findings, gaps, None, comparisons, is_partial, claims=self._claims)

    def _examine(self, change: SchemaChange, subject: ChangedObject) -> list[Claim]:
        """The first exercise that shows a difference is enough."""
        exercises = change.old.exercises(change, subject)
        if not (exercises := [each for each in exercises if not self._calls_what_nothing_misses(change, each)]):
            return [subject.answered("behaviour", "Nothing that was there before uses it.")]
        needed, doubts = sum(not each.is_extra for each in exercises), list[str]()
        for exercise in exercises:
            share = min(1.0, _FULL_SEARCHES / (4 * len(exercises) if exercise.is_extra else needed))
            found = self._compare(change, exercise, share)
            if found.witnesses and (unfilled := _filled_by_the_migration(change, exercise)):
                doubts.append(f"It differs where {unfilled} is not filled, and its rows did not meet the migration.")
            elif found.witnesses:
                self._report(subject, exercise, found.witnesses)
                return [subject.answered("behaviour", f"The two sides were compared on {exercise.label}.")]
            elif not exercise.is_extra:
                doubts += [*found.shortfalls, *filter(None, [exercise.blind_spot])]
                left_out = f"On {exercise.label}, what differs from run to run was left out: {listed(found.masked)}."
                self._gaps += [left_out] if found.masked else []
        labels = listed(list(dict.fromkeys(each.label for each in exercises)))
        reason = f"Its comparison fell short: {' '.join(dict.fromkeys(doubts))}"
        answer = subject.answered("behaviour", f"The two sides were compared on {labels}.")
        return [answer, *doubted([subject.piece] if doubts else [], reason, BY_HAND)]

    def _compare(self, change: SchemaChange, exercise: Exercise, share: float) -> Comparison:
        def against(after: str) -> Comparison:
            version = replace(exercise, statements=(exercise.statements[0], after))
            return compare_versions(change, version, self.seconds(), share)

        if (key := (id(change), exercise)) not in self._comparisons:
            self._comparisons[key] = strictly(against, *exercise.statements)
        return self._comparisons[key]

    def _calls_what_nothing_misses(self, change: SchemaChange, exercise: Exercise) -> bool:
        gone = change.before.objects.get(("function", exercise.calls))
        if not gone or any(each.bare_name == gone.bare_name for each in change.after.all("function")):
            return False
        return not self.is_named(gone.bare_name)

    def _report(self, subject: ChangedObject, exercise: Exercise, witnesses: Sequence[Witness]) -> None:
        for finding in (_finding(subject, exercise, witness) for witness in witnesses):
            # A trigger and its function, or a function and the view that calls it, show the same thing.
            known = self._findings.get(key := (exercise.label, f"{finding.kind} {finding.witness}"), finding)
            self._findings[key] = known.model_copy(update={"pieces": tuple(sorted({*known.pieces, *finding.pieces}))})


def _finding(subject: ChangedObject, exercise: Exercise, witness: Witness) -> Finding:
    drawn = witness.parameters.get(DRAWN) if exercise.draw else None
    if drawn:
        shown = {} if drawn == ONLY_THE_LOAD else witness.parameters
        sql = witness.sql.partition("\n")[2] + (f"{drawn};\n" if shown else "")
        witness = witness.model_copy(update={"parameters": shown, "sql": sql})
        what = f"{drawn.split()[0]} on these rows" if shown else "inserting these rows"
        message = f"The {subject.subject} {subject.verb}, so that {what} {effect(witness)}."
    elif exercise.only_losses:
        message = f"The {subject.subject} change, so that {exercise.label} now loses rows: it {effect(witness)}."
    else:
        message = consequence(exercise.label, witness)
    kind = "data_loss" if exercise.only_losses and "error" not in witness.kinds else witness.kinds[0]
    definitions = [each.definition if each else "" for each in (subject.before, subject.after)]
    codes = definitions if drawn else exercise.statements
    finding = finding_of(RowDetails(witness=witness), kind, (subject.piece.path, subject.piece.line), message, codes)
    ids = tuple(sorted({subject.piece.id, subject.source.id}))
    return finding.model_copy(update={"subject": f"{exercise.label} {witness.kinds}", "pieces": ids})


def _filled_by_the_migration(change: SchemaChange, exercise: Exercise) -> str:
    """A new table or column that the patch's code uses, if a backfill may have given it values for old rows."""
    sources = {each.piece for each in change.causes} if change.is_rehearsed else set()
    statements = [parse(text.text, change.old.engine) for source in sources for text in source.sql_after]
    written = {table for each in statements for table in each.writes}
    written |= {
        made.name for each in statements if (made := each.definition) and made.kind == "table" and made.query_span
    }
    is_program = any(not source.path.lower().endswith(".sql") for source in sources)
    words = lower_words(" ".join(exercise.code[1]))
    for added in (each.after for each in change.changes if each.after and not each.before):
        table = bare_name(added.owner)
        holds_data = added.kind == "table" or (added.kind == "column" and change.before.has("table", added.owner))
        if holds_data and added.bare_name in words and (is_program or table in written):
            return added.name
    return ""
