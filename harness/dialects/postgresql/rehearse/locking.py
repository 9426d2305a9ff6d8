"""Turns observed locks and scans into each statement's effect, and into `blocks_writes`.

That is an existing table which is scanned or rewritten while the session holds a SHARE or stronger lock on it, also one
from earlier in the transaction. A look-up by key is no scan. A loop whose first batch takes all the generated rows
counts as one.
"""

from collections.abc import Sequence

from harness.core.rehearsal import Hazard, Lock, StatementEffect
from harness.dialects.postgresql.rehearse import remedies
from harness.dialects.postgresql.rehearse.migration import is_control
from harness.dialects.postgresql.rehearse.names import Names
from harness.dialects.postgresql.rehearse.watching import ACCESS_EXCLUSIVE, MODES, ObservedStatement


def effects_and_hazards(
    names: Names, observations: Sequence[ObservedStatement]
) -> tuple[list[StatementEffect], list[Hazard]]:
    tables = {relation.oid: relation.name for relation in names.values() if relation.is_table}
    effects, hazards = [], []
    taken_by: dict[tuple[int, int], ObservedStatement] = {}
    for seen in observations:
        if not seen.continues_transaction:
            taken_by = {}
        if is_control(seen.statement):
            continue
        locks = {}
        for oid, mode in seen.locks.items():
            if oid in tables:
                taker = taken_by.setdefault((oid, mode), seen)
                locks[oid] = Lock(table=tables[oid], mode=MODES[mode], since_line=taker.statement.line)
        effects.append(
            StatementEffect(
                line=seen.statement.line,
                sql=seen.statement.text,
                locks=sorted(locks.values(), key=lambda lock: lock.table),
                scanned=sorted(tables[oid] for oid in (seen.scanned - seen.rewritten) & tables.keys()),
                rewritten=sorted(tables[oid] for oid in seen.rewritten & tables.keys()),
            )
        )
        blocked = {oid: mode for oid, mode in sorted(seen.blocked.items()) if oid in tables}
        hazards += [_hazard(seen, oid, tables[oid], taken_by.get((oid, mode), seen)) for oid, mode in blocked.items()]
    return effects, hazards


def _hazard(seen: ObservedStatement, oid: int, table: str, taker: ObservedStatement) -> Hazard:
    mode = seen.blocked[oid]
    work = "rewritten" if oid in seen.rewritten else "scanned"
    origin = "" if taker is seen else f" that line {taker.statement.line} took"
    waiting = "Reads and writes" if mode == ACCESS_EXCLUSIVE else "Writes"
    harmless_alone = taker is not seen and (
        seen.statement.outline(1) in ("UPDATE", "DELETE", "INSERT", "SELECT", "WITH", "MERGE")
        or " VALIDATE " in seen.statement.outline(12)
    )
    return Hazard(
        kind="blocks_writes",
        line=seen.statement.line,
        table=table,
        message=f"{table} is {work} under the {MODES[mode]} lock{origin}. {waiting} wait until that ends.",
        safer=remedies.EARLIER_LOCK if harmless_alone else remedies.for_blocking(seen.statement),
    )
