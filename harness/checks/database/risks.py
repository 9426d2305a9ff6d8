"""New statements have no base to be compared with, so they are searched for the risks that `analyze` knows.

A finding needs a witness, and stands at the code that holds or sends the statement. A query that a function only builds
is put down to that function if it names one of the query's aggregates, and its paging is left to the caller.
"""

from collections.abc import Iterator

from harness.checks.account import Claim, doubted, found_in
from harness.checks.context import MORE_TIME, CheckResult
from harness.checks.database.evidence import Evidence
from harness.checks.database.new_statements import NewStatement, NewStatements
from harness.checks.runs import per_database
from harness.core.errors import QuerywrightError
from harness.core.records import Check, Finding
from harness.core.text import counted, one_line
from harness.dialects.database import Database
from harness.dialects.registry import dialect_of
from harness.evidence.deadline import Deadline
from harness.evidence.risks import paging, unmerged
from harness.evidence.risks.entry import suspicions
from harness.evidence.risks.experiments import put_to_the_test
from harness.evidence.risks.suspicion import Suspicion
from harness.languages.piece import Piece
from harness.languages.queries import Query
from harness.sql.parse import Parsed

NAME = "risks in new statements"
_SHARE_OF_TIME = 0.5


@per_database
def check(evidence: Evidence) -> Iterator[CheckResult]:
    statements, deadline = NewStatements(evidence), Deadline(evidence.context.seconds_left * _SHARE_OF_TIME)
    findings: dict[tuple[Piece, str], Finding] = {}
    claims: list[Claim] = []
    gaps, tried = [], 0
    for new in statements:
        for suspicion in _own_suspicions(new, statements):
            if (new.piece, suspicion.kind) in findings:
                continue
            try:
                if deadline.seconds_left <= 0:
                    raise QuerywrightError("The time limit was reached.")
                database = _database(evidence, new)
                if not (narrowed := _narrowed(suspicion, new, database)):
                    continue
                found = put_to_the_test(narrowed, database, Deadline(deadline.seconds_left))
            except QuerywrightError as error:
                if deadline.seconds_left > 0:
                    gaps.append(f"{new.piece.label} was not searched for `{suspicion.kind}`: {one_line(str(error))}")
                else:
                    reason = "Time ended the search for risks in its new statements."
                    claims += doubted([new.piece], reason, MORE_TIME, is_up_to_the_writer=False)
                continue
            tried += 1
            if found:
                findings[new.piece, found.kind] = _placed(found, new)
    outcome = counted(len(findings), "finding") if findings else "none found"
    detail = f"{counted(tried, 'possible risk')} checked on generated rows: {outcome}"
    ran = Check(name=evidence.name(NAME), outcome="failed" if findings else "passed", detail=detail)
    yield CheckResult(ran if tried else None, list(findings.values()), list(dict.fromkeys(gaps)), claims=claims)


def _suspicions(sql: Parsed, query: Query | None) -> list[Suspicion]:
    """Any table may keep old versions where no key is enforced. Which ones do is asked of the server later."""
    replacing = () if dialect_of(sql.dialect).enforces_keys else sql.tables
    return list(suspicions(sql, query.name if query else "", replacing, has_values=not query))


def _own_suspicions(new: NewStatement, statements: NewStatements) -> list[Suspicion]:
    """Without the risks that the base already runs."""
    raised = [each for each in _suspicions(new.sql, new.query) if not (new.is_lazy and each.kind == paging.KIND)]
    earlier = list(statements.on_base(new.sql)) if raised else []
    earlier += [(new.predecessor, new.query)] if isinstance(new.predecessor, Parsed) else []
    inherited = {each.kind for sql, query in earlier for each in _suspicions(sql, query)}
    return [each for each in raised if each.kind not in inherited]


def _database(evidence: Evidence, new: NewStatement) -> Database:
    if new.sql.dialect not in evidence.prepared.project.engines:
        raise QuerywrightError(f"The project has no {dialect_of(new.sql.dialect).title} database.")
    return evidence.schemas.database(evidence.context.change.patched, new.sql.dialect, new.seen)


def _narrowed(suspicion: Suspicion, new: NewStatement, database: Database) -> Suspicion | None:
    if suspicion.kind != unmerged.KIND:
        return suspicion
    return next(unmerged.suspect_unmerged(new.sql, database.replacing_tables()), None)


def _placed(found: Finding, new: NewStatement) -> Finding:
    # The subject leaves out the message, which may quote one run's values.
    finding = found_in([new.piece], found.kind, found.message, found.witness or "", new.sql.pattern, found.details)
    return finding.model_copy(
        update={"statements": found.statements, "line": new.query.line if new.query else finding.line}
    )
