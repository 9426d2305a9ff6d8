"""Whose statements a migration breaks: only the base's, as during a deploy, or the patched code's too."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from harness.checks.database.evidence import Evidence
from harness.checks.database.hazards import Sighted
from harness.checks.database.migration_scripts import Step, likeliest_step
from harness.checks.database.schema_effects import SchemaChange
from harness.checks.pairing.traffic import Traffic
from harness.core.rehearsal import Hazard
from harness.core.text import counted, one_line
from harness.dialects.database import Database
from harness.dialects.objects import bare_name
from harness.evidence.rehearse import safer
from harness.sql.parse import Sql

_WHEN = "Old code that relies on it fails during a deploy."


class RealCallers:
    """The statements that each side's tests really sent, one of each pattern, with the test that sent it."""

    def __init__(self, evidence: Evidence) -> None:
        baseline = evidence.suite.baseline()
        mapped = (
            [(test, sql) for test in baseline.map.sent for sql in baseline.map.queries_of(test)] if baseline else []
        )
        self._base = _distinct([*_queries(each.before for each in evidence.captures), *mapped])
        self._patched = _distinct(_queries(each.after for each in evidence.captures))

    def confirmed(self, sighted: Iterable[Sighted], migrated: Database) -> Iterator[Sighted]:
        """A rehearsal makes its callers up. With these statements, such a hazard says whose code breaks."""
        for each in sighted:
            if each.hazard.kind != "breaks_callers":
                yield each
            elif not self._is_made_up(each.hazard, migrated):
                message = f"{each.hazard.message} {self._who_breaks(each.hazard, migrated)}"
                yield replace(each, hazard=each.hazard.model_copy(update={"message": message}))

    def broken(self, change: SchemaChange, steps: Sequence[Step], known: Sequence[Hazard]) -> Iterator[Sighted]:
        """The base's statements that the new schema refuses, for a reason that no `known` hazard gives."""
        sent = [sql for sql in self._base if sql.dialect == change.new.engine] if change.changes else []
        refusals = dict(zip(sent, change.new.refusals([sql.text for sql in sent]), strict=True))
        suspects = [sql for sql in sent if refusals[sql]]
        reported = set[str]()
        for sql, earlier in zip(suspects, change.old.refusals([sql.text for sql in suspects]), strict=True):
            if earlier or (refusal := refusals[sql]) in reported:
                continue
            reported.add(refusal)
            if any(change.new.refuses(sql.text, each) for each in known if each.kind == "breaks_callers"):
                continue
            if step := likeliest_step(steps, [*sql.relations, *re.findall(r"\w+", refusal)], ("alter", "drop")):
                message = f"A statement that the base's code sends in {self._base[sql]} now fails: {refusal}. {_WHEN}"
                table, caller = min(sql.tables, default=None), one_line(sql.text, 2000)
                way = safer.KEEP_WORKING
                hazard = Hazard(kind="breaks_callers", line=0, table=table, message=message, caller=caller, safer=way)
                yield Sighted(hazard, step.place, step.sql.text)

    def _who_breaks(self, hazard: Hazard, migrated: Database) -> str:
        sides = {"The base's code": self._base, "The patched code": self._patched}
        sent = {code: _about(hazard, side, migrated) for code, side in sides.items()}
        sentences = [
            f"{code} breaks: in {sides[code][broken]}, it sends `{one_line(broken.text, 80)}`."
            for code, own in sent.items()
            if (broken := next((sql for sql in own if migrated.refuses(sql.text, hazard)), None))
        ]
        if sentences:
            return " ".join([*sentences, _WHEN])
        if count := len({sql for own in sent.values() for sql in own}):
            return f"{_WHEN} None of the tests' {counted(count, 'statement')} on that table does."
        return f"{_WHEN} No test was seen to use {_table_of(hazard)}."

    def _is_made_up(self, hazard: Hazard, migrated: Database) -> bool:
        """Few keys are named by an ON CONFLICT, so the loss of one breaks callers only if code was seen to name it."""
        sent = _about(hazard, [*self._base, *self._patched], migrated)
        return hazard.caller.endswith(" DO NOTHING") and not any(migrated.refuses(sql.text, hazard) for sql in sent)


def _queries(runs: Iterable[Traffic]) -> list[tuple[str, Sql]]:
    return [(test, each.sql) for run in runs for test, sent in run.queries.items() for each in sent]


def _distinct(queries: Iterable[tuple[str, Sql]]) -> dict[Sql, str]:
    """Writes come first. Each keeps its NULLs apart, since a value may be all that is wrong with one."""
    first: dict[object, tuple[Sql, str]] = {}
    for test, sql in queries:
        first.setdefault((sql.pattern, sql.words.count("null")), (sql, test))
    return dict(sorted(first.values(), key=lambda each: each[0].is_read))


def _about(hazard: Hazard, sent: Iterable[Sql], database: Database) -> list[Sql]:
    return [sql for sql in sent if sql.dialect == database.engine and _table_of(hazard) in sql.tables]


def _table_of(hazard: Hazard) -> str:
    return bare_name(hazard.table or "")
