"""For a task about speed: the plan and the work of each affected query, before and after, at two sizes."""

from collections.abc import Iterator

from harness.checks.context import CheckResult, Demonstration
from harness.checks.database.evidence import Evidence
from harness.checks.pairing.pair import Pair, Sighting
from harness.checks.runs import per_database
from harness.core.errors import QuerywrightError
from harness.core.records import Check, Finding
from harness.core.text import lower_words, one_line
from harness.core.work import WorkComparison
from harness.evidence.work import MeasuredQuery, measure_work
from harness.migrations.trees import is_migration

NAME = "measured work"
_MOST_UNCHANGED_QUERIES = 2
# Below this, a gain could come from where rows happen to lie.
_CLEAR_GAIN = 0.8


@per_database
def check(evidence: Evidence) -> Iterator[CheckResult]:
    for pair in _affected(evidence):
        try:
            yield _result(evidence, pair, _measure(evidence, pair))
        except QuerywrightError as error:
            yield CheckResult(gaps=[f"The work of {pair.label} was not measured: {one_line(str(error))}"])


def _affected(evidence: Evidence) -> list[Pair]:
    """The changed queries, or else the unchanged ones that read a table whose definition changed."""
    if changed := [pair for pair in evidence.captured.pairs if pair.after.is_read]:
        return changed
    context = evidence.context
    schema = set(evidence.prepared.schema_paths(context.change.patched))
    lines = [
        line
        for f in context.production
        if f.path in schema or is_migration(f.path, context.change.patched)
        for line in f.added_lines.values()
    ]
    words = lower_words(" ".join(lines))
    pairs: dict[str, Pair] = {}
    for capture in evidence.captures:
        old = {each.sql.shape: each for sent in capture.before.queries.values() for each in sent}
        for test, sent in capture.after.queries.items():
            for each in (each for each in sent if each.sql.is_read and each.sql.shape in old):
                seen = Sighting(capture.before, old[each.sql.shape]), Sighting(capture.after, each)
                pairs.setdefault(
                    each.sql.shape, Pair(f"a statement that {test} sends", None, each.sql, each.sql, *seen)
                )

    def overlap(pair: Pair) -> int:
        return len(words & {token.identifier for token in pair.after.tokens})

    return sorted(filter(overlap, pairs.values()), key=overlap, reverse=True)[:_MOST_UNCHANGED_QUERIES]


def _measure(evidence: Evidence, pair: Pair) -> WorkComparison:
    change, engine = evidence.context.change, pair.after.dialect
    old = evidence.schemas.database(change.base, engine, pair.seen_before)
    new = evidence.schemas.database(change.patched, engine, pair.seen_after)
    return measure_work(
        MeasuredQuery(old, pair.before.text),
        MeasuredQuery(new, pair.after.text),
        seconds=evidence.seconds(),
    )


def _result(evidence: Evidence, pair: Pair, work: WorkComparison) -> CheckResult:
    sizes = [f"{a.amount:,} → {b.amount:,} at {a.rows:,} rows" for a, b in zip(work.before, work.after, strict=False)]
    old, new = work.before[-1], work.after[-1]
    figures = f"{work.unit} {', '.join(sizes)}"
    detail = f"{pair.label}: {figures}. Before: {old.plan}. After: {new.plan}."
    findings = []
    if work.same_results is False and pair.before.text == pair.after.text:
        message = f"On the patched schema, {pair.label} returns other rows."
        findings.append(
            Finding(kind="values", message=message, statements=[pair.after.text], subject=pair.after.pattern)
        )
    gained = new.amount < old.amount * _CLEAR_GAIN and work.same_results is True
    caveat = "Work was measured on generated rows, which shows that a plan can be used, and not production's gain."
    check = Check(name=evidence.name(NAME), outcome="failed" if findings else "passed", detail=detail)
    return CheckResult(
        check, findings, [*work.gaps, caveat], Demonstration("less work", f"less work ({figures})") if gained else None
    )
