"""Every changed query goes through `compare`, whether it stands in a file or an ORM built it."""

from collections.abc import Iterator
from dataclasses import replace

from harness.checks.database.comparing import LEAST_SECONDS, compare_pair, finding_of
from harness.checks.database.evidence import Evidence
from harness.checks.trial import QUERIES, Result
from harness.core.comparison import Comparison
from harness.core.errors import QuerywrightError
from harness.core.records import Check, Finding, Outcome
from harness.core.text import counted, listed, one_line
from harness.sql.changes import fragments, holds_all, received
from harness.sql.eager_joins import EAGER_COLUMNS, without_eager_columns
from harness.sql.pair import Pair, Pairing, Sighting
from harness.sql.static_pairs import pair_static
from harness.sql.texts import is_migration
from harness.workspace.change import FileChange

# The reference and the races come after this.
_SHARE_OF_TIME = 0.5
_MOST_FINDINGS = 8


def check_queries(evidence: Evidence) -> Iterator[Result]:
    static = _static_pairs(evidence)
    gaps = [*static.gaps, *evidence.captured.gaps, *_never_executed(evidence)]
    pairs = [_located(pair, evidence) for pair in static.pairs]
    pairs += [without_eager_columns(pair, evidence.edited) for pair in evidence.captured.pairs]
    compared: list[tuple[Pair, Comparison]] = []
    failures: list[tuple[Pair, str]] = []
    for pair in pairs:
        if any(_covers(done, pair) for done, _ in compared):
            continue
        try:
            compared.append((pair, _compare(evidence, pair)))
        except QuerywrightError as error:
            failures.append((pair, one_line(str(error))))
    failures = [(pair, cause) for pair, cause in failures if not any(_covers(pair, done) for done, _ in compared)]
    gaps += [f"Not compared: {pair.label}. {cause}" for pair, cause in failures]
    gaps += [f"On {pair.label}: {gap}" for pair, comparison in compared for gap in _caveats(comparison)]
    # What the files could not pair, the log may have.
    unpaired = evidence.captured.unpaired + (0 if evidence.captured.pairs else static.unpaired)
    if not pairs:
        yield Result(gaps=gaps, unpaired=unpaired)
        return
    findings = _findings(evidence, compared)
    unfinished = len(failures) + sum(not comparison.complete for _, comparison in compared)
    outcome: Outcome = "failed" if findings else "skipped" if unfinished else "passed"
    data_sets = counted(sum(comparison.data_sets for _, comparison in compared), "generated data set")
    detail = f"{counted(len(compared), 'changed statement')} compared with the base's on {data_sets}: "
    detail += counted(len(findings), "difference") if findings else "no difference found"
    detail += f"; {unfinished} not compared in full" if unfinished else ""
    detail += f". Left out: the {EAGER_COLUMNS}" if any(EAGER_COLUMNS in pair.label for pair, _ in compared) else ""
    check = Check(name=evidence.name(QUERIES), outcome=outcome, detail=detail)
    comparisons = [comparison for _, comparison in compared]
    yield Result(check, findings, gaps, compared=comparisons, incomplete=bool(unfinished), unpaired=unpaired)


def _static_pairs(evidence: Evidence) -> Pairing:
    workshop, change = evidence.workshop, evidence.trial.change
    files = [file for file in evidence.trial.production if workshop.project.holds(file.path)]
    redefines = any(is_migration(file.path) for file in files)
    paths = [path for path in workshop.schema_paths(change.base) if redefines and path.endswith(".sql")]
    texts = {path: text.decode("utf-8-sig", errors="replace") for path, text in change.base.read_many(paths).items()}
    return pair_static(files, [FileChange(path, text, text) for path, text in texts.items()])


def _covers(static: Pair, captured: Pair) -> bool:
    """Whether the captured pair is the static one, with values filled in."""
    sides = ((static.before, captured.before), (static.after, captured.after))
    return bool(static.path and not captured.path) and all(holds_all(b.text, fragments(a.text)) for a, b in sides)


def _located(pair: Pair, evidence: Evidence) -> Pair:
    """A query from a file ran on some database, and a view or function was defined in one."""
    pieces = fragments(pair.after.text)
    for traffic in (capture.after for capture in evidence.captures):
        queries = [each for sent in traffic.queries.values() for each in sent]
        own = next((each for each in queries if holds_all(each.text, pieces)), None)
        if sent := own or next((each for each in queries if each.sql.tables & pair.after.tables), None):
            return replace(pair, seen_after=Sighting(traffic, sent))
    return pair


def _compare(evidence: Evidence, pair: Pair) -> Comparison:
    if evidence.seconds_left + evidence.overtime_left < LEAST_SECONDS:
        raise QuerywrightError("There was no time left.")
    with evidence.searching(_SHARE_OF_TIME) as (seconds, overtime):
        return compare_pair(evidence.schemas, evidence.trial.change, pair, seconds, overtime)


def _caveats(comparison: Comparison) -> list[str]:
    empty = not (comparison.differs or comparison.before_returned_rows or comparison.after_returned_rows)
    return [*comparison.gaps, *(["Neither side returned a row on any data set, so this says little."] if empty else [])]


def _findings(evidence: Evidence, compared: list[tuple[Pair, Comparison]]) -> list[Finding]:
    """One for each distinct witness, though many statements may come from the one changed line."""
    findings: list[Finding] = []
    known: set[tuple[object, ...]] = set()
    for pair, comparison in compared:
        place = evidence.place_of(pair.seen_after) if pair.seen_after and not pair.path else (pair.path, pair.line)
        for witness in comparison.witnesses:
            what = pair.label.removesuffix(f" in {pair.path}")
            message = f"The result of {what} changes ({witness.shape}): {witness.summary}"
            # The files' pairs come first, so a captured statement that shows the same adds nothing.
            behaviour = (witness.shape, *witness.kinds)
            keys = {(behaviour, pair.after.tables), *([(behaviour, place)] if place[1] else [])}
            if pair.path or known.isdisjoint(keys):
                statements = [pair.before.text, pair.after.text]
                findings.append(finding_of(witness, witness.kinds[0], place, message, statements))
            known |= keys
    return findings[:_MOST_FINDINGS]


def _never_executed(evidence: Evidence) -> list[str]:
    schema = set(evidence.workshop.schema_paths(evidence.trial.change.patched))
    wanted = [sql for sql in evidence.trial.sql if sql.path not in schema and not is_migration(sql.path)]
    wanted = [sql for sql in wanted if evidence.workshop.project.holds(sql.path)]
    seen = received(wanted, {each.text for capture in evidence.captures for each in capture.after.sent})
    paths = sorted({sql.path for sql in wanted if sql not in seen})
    return [f"Changed SQL in {listed(paths)} was never executed by the case or the related tests."] if paths else []
