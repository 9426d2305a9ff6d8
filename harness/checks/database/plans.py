"""Plans the application's statements at production size on both sides, and reports a cost that has begun to grow.

A statement is a finding only if it outgrows all that it is held against. So a report that always read the whole table
is none, and neither is new code, a dropped index that another covers, or a statement that only tests send. A dropped
index stays unexamined if no statement on its table was seen.

A statement that already scanned one table can begin to scan a second without a finding.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from harness.checks.account import BY_HAND, Claim, doubted, found_in
from harness.checks.context import MORE_TIME, CheckResult
from harness.checks.database.evidence import Evidence
from harness.checks.database.plan_subjects import PlanSubject, PlanSubjects, kind_of
from harness.checks.database.schema_effects import ChangedObject, SchemaChange
from harness.checks.database.schemas import Schemas
from harness.checks.database.senders import senders_of
from harness.checks.runs import Runs
from harness.core.engines import Engine
from harness.core.errors import QuerywrightError
from harness.core.plans import Plan
from harness.core.records import Check, Finding
from harness.core.text import counted, lower_words, one_line
from harness.dialects.database import Database
from harness.dialects.objects import ObjectKind, SchemaObject, bare_name
from harness.evidence.deadline import Deadline, OutOfTime
from harness.evidence.plans.planner import Planner
from harness.evidence.plans.search import Side, explained, slower
from harness.languages.piece import Piece
from harness.sql.parse import Sql, parse

NAME = "plans"
_BEARING_ON_PLANS: tuple[ObjectKind, ...] = ("index", "view", "function", "type of", "column", "settings of")
_MOST_SCHEMAS = 4
_MOST_GAPS = 3


class Regression(NamedTuple):
    subject: PlanSubject
    before: Plan
    after: Plan


def check(runs: Runs) -> Iterator[CheckResult]:
    for evidence in runs.databases:
        for engine in evidence.prepared.project.engines:
            search = PlanSearch(runs, evidence, engine)
            try:
                with search.planners:
                    result = search.result()
            except (QuerywrightError, OutOfTime) as error:
                remedy = MORE_TIME if evidence.context.seconds_left <= 1 or isinstance(error, OutOfTime) else BY_HAND
                pieces = [piece for subject in search.of_code for piece in subject.pieces]
                result = CheckResult.skipped(evidence.name(NAME), one_line(str(error)), pieces, remedy)
            yield result


@dataclass
class PlanSearch:
    """For one database of one project."""

    runs: Runs
    evidence: Evidence
    engine: Engine
    planners: ExitStack = field(default_factory=ExitStack)
    _opened: dict[Database, Planner] = field(default_factory=dict)

    def result(self) -> CheckResult:
        subjects = [*self.subjects.naming(self._affected), *self.of_code]
        subjects += [each for change in self._changes for each in self.subjects.in_routines(change, self._affected)]
        if not (subjects or self._lost):
            return CheckResult()
        if obstacle := self.evidence.suite.why_not_private:
            gap = f"No statement was planned at production size, which takes a private server. {obstacle}"
            return CheckResult(gaps=[gap])
        base, patch = self._side(on_base=True), self._side(on_base=False)
        subjects += self._key_lookups(patch)
        slow = [Regression(subjects[at], *plans) for at, plans in slower(subjects, base, patch).items()]
        findings, gaps = self._findings(slow, patch)
        planned = {each.after for each in subjects if each.after.text in patch.plans}
        gaps += [
            f"`{one_line(each.after.text, 80)}` could not be planned."
            for each in subjects
            if each.seen and each.sender and each.after.is_read and each.after not in planned
        ][:_MOST_GAPS]
        outcome = counted(len(findings), "finding") if findings else "no cost began to grow with a table"
        detail = f"{counted(len(planned), 'statement')} planned at production size: {outcome}"
        ran = Check(name=self.evidence.name(NAME), outcome="failed" if findings else "passed", detail=detail)
        return CheckResult(ran if planned else None, findings, gaps, claims=list(self._claims(planned)))

    @functools.cached_property
    def subjects(self) -> PlanSubjects:
        return PlanSubjects(self.evidence, self.engine)

    @functools.cached_property
    def of_code(self) -> list[PlanSubject]:
        return list(self.subjects.of_changed_code())

    @functools.cached_property
    def _changes(self) -> list[SchemaChange]:
        return [each for each in self.evidence.schema_changes if each.new.engine == self.engine]

    @functools.cached_property
    def _objects(self) -> list[ChangedObject]:
        """A new index can slow nothing that is planned here, and nor can a column that comes or goes."""
        objects = (each for change in self._changes for each in change.objects if each.before)
        return [e for e in objects if e.subject.kind in _BEARING_ON_PLANS and (e.after or e.subject.kind == "index")]

    @functools.cached_property
    def _lost(self) -> list[SchemaObject]:
        """Also an index that goes with a column, since its other columns may have served a search."""
        changes = (each for change in self._changes for each in change.changes)
        return [each.before for each in changes if each.before and each.before.kind == "index"]

    @functools.cached_property
    def _affected(self) -> set[str]:
        """The relations whose plans may change, with the views and functions that read them."""
        names = {bare_name(each.owner or each.name) for each in (*self._lost, *(e.subject for e in self._objects))}
        readers = [each for change in self._changes for kind in ("view", "function") for each in change.after.all(kind)]
        while more := {each.bare_name for each in readers if names & lower_words(each.definition)} - names:
            names |= more
        return names

    def _side(self, *, on_base: bool) -> Side:
        """Plans on the project's own schema, and failing that on those that the tests built."""
        evidence, change = self.evidence, self.evidence.context.change
        tree = change.base if on_base else change.patched
        sightings = self.subjects.sightings[on_base]
        changed = [each.old if on_base else each.new for each in self._changes if each.new.server.is_private]
        tried: list[Database] = []

        def candidates(refused: Sequence[Sql]) -> Iterator[Database]:
            yield from changed or [self._schemas.database(tree, self.engine)]
            for seen in filter(None, (sightings.get(sql.text) for sql in refused[:_MOST_SCHEMAS])):
                yield self._schemas.database(tree, self.engine, seen)

        def next_planner(refused: Sequence[Sql]) -> Planner | None:
            database = next((each for each in candidates(refused) if each not in tried), None)
            if not database or len(tried) == _MOST_SCHEMAS:
                return None
            tried.append(database)
            if database not in self._opened:
                planner = database.planner(evidence.sizes.of(self.engine), self._lost, Deadline(evidence.seconds()))
                self._opened[database] = self.planners.enter_context(planner)
            return self._opened[database]

        return Side(next_planner)

    @functools.cached_property
    def _schemas(self) -> Schemas:
        evidence = self.evidence
        private = evidence.suite.private.prepared
        return evidence.schemas if evidence.prepared.is_private else Schemas(private, self.runs.servers)

    def _key_lookups(self, patch: Side) -> list[PlanSubject]:
        """Those that a delete of the application's sets off. A cascade is there because rows are deleted."""
        planner = patch.first_planner() if self._lost else None
        lookups = planner.key_lookups() if planner else []
        cascaded = {each.table for each in lookups if each.cascades}
        lookups = [each for each in lookups if each.table in {bare_name(index.owner) for index in self._lost}]
        deletes = [e for e in self.subjects.naming({each.parent for each in lookups}) if "delete" in e.after.words]
        found = []
        for lookup in lookups:
            sql = parse(lookup.statement, self.engine)
            causes = [each for each in deletes if lookup.parent in each.after.writes]
            if lookup.cascades or lookup.parent in cascaded:
                causes = [PlanSubject(sql, [], sender="the cascade")]
            found += [replace(each, after=sql, before=[sql], deletes_from=lookup.parent) for each in causes]
        return found

    def _findings(self, slow: Sequence[Regression], patch: Side) -> tuple[list[Finding], list[str]]:
        """One for each cause and table, since one mend mostly serves all of its statements."""
        doubtful = [each.subject.seen for each in slow if each.subject.seen and not each.subject.sender]
        tests = self.runs.tests(self.evidence.suite)
        senders = senders_of(doubtful, tests, self.subjects.production_sources)
        groups: dict[tuple[tuple[Piece, ...], str], list[Regression]] = defaultdict(list)
        gaps = []
        for each in sorted(slow, key=lambda each: bool(each.subject.deletes_from)):
            if (seen := each.subject.seen) and not each.subject.sender:
                if not (sender := senders.get(kind_of(seen.sent.sql))):
                    shown = one_line(seen.sent.sql.without_values, 120)
                    gaps.append(f"`{shown}` gets slow, but only tests or a framework were seen to send it.")
                    continue
                each = each._replace(subject=replace(each.subject, sender=sender))
            groups[tuple(self._pieces(*each)), each.after.table].append(each)
        findings = [_finding(pieces, group, patch) for (pieces, _), group in groups.items()]
        return findings, list(dict.fromkeys(gaps))[:_MOST_GAPS]

    def _pieces(self, subject: PlanSubject, before: Plan, after: Plan) -> list[Piece]:
        """The index that the base's plan used, else the changed code, else the changed object that it is most about."""
        old_words, words = lower_words(" ".join(before.lines)), lower_words(" ".join([after.statement, *after.lines]))

        def fit(each: ChangedObject) -> tuple[bool, ...]:
            is_on_table = bare_name(each.subject.owner) == bare_name(after.table)
            was_used = each.subject.kind == "index" and each.subject.bare_name in old_words
            return was_used, each.subject.bare_name in words, is_on_table, bool(each.subject.columns & words)

        objects = self._objects or [each for change in self._changes for each in change.objects]
        best = max(objects, key=fit, default=None)
        return [best.piece, best.source] if best and (fit(best)[0] or not subject.pieces) else list(subject.pieces)

    def _claims(self, planned: set[Sql]) -> Iterator[Claim]:
        for change in self._changes:
            for each in change.asking("plans"):
                table, index = bare_name(each.subject.owner), each.before
                if index and any(_covers(other, index) for other in change.after.of("index", index.owner)):
                    yield each.answered("plans", "Another index starts with the same columns.")
                elif count := sum(table in sql.tables for sql in planned):
                    yield each.answered("plans", f"{counted(count, 'statement')} on {table} planned without it.")
                else:
                    reason = f"No statement on {table} was seen, so none could be planned without it."
                    yield from doubted([each.piece], reason, "Add a test that runs the code which reads that table.")


def _finding(pieces: Sequence[Piece], group: Sequence[Regression], patch: Side) -> Finding:
    subject, before, after = group[0]
    what = f"A statement of {subject.sender}"
    if subject.deletes_from:
        what = f"The foreign key's check for each row that is deleted from {subject.deletes_from}"
    message = (
        f"{what} now costs more as {after.table} grows: {after.cost:,.0f} {after.unit} at {after.rows:,} rows, "
        f"where it cost {before.cost:,.0f}."
    )
    if others := len({kind_of(each.subject.after) for each in group}) - 1:
        message += f" The same holds for {counted(others, 'other statement')}."
    finding = found_in(
        pieces, "slow_plan", message, f"{after.statement};", after.table, explained(before, after, patch)
    )
    return finding.model_copy(update={"statements": list(dict.fromkeys([before.statement, after.statement]))})


def _covers(index: SchemaObject, other: SchemaObject) -> bool:
    own, wanted = (each.definition.removeprefix("UNIQUE ") for each in (index, other))
    is_longer = wanted.endswith(")") and own.startswith((wanted.removesuffix(")") + ", ", wanted + " INCLUDE"))
    return own == wanted or (is_longer and " WHERE " not in own)
