"""Finds the captured runs of statements that read a table and then write to it, which is what can race."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.sql.pair import Sighting
from harness.sql.traffic import Sent, Span, Traffic, Transaction

_LONGEST = 16
_RACED_VERBS = ("select", "with", "insert", "update", "delete", "merge", "lock", "set")


@dataclass(frozen=True)
class Unit:
    name: str
    """The changed function that sent it, if that is known."""
    statements: Sequence[Sent]
    traffic: Traffic
    rows: str = ""
    """Rows on which the code is known to take this path."""

    @property
    def sighting(self) -> Sighting:
        return Sighting(self.traffic, next(each for each in self.statements if each.is_query))

    @property
    def script(self) -> str:
        """As the code sent it, inside the transactions that it had."""
        lines: list[str] = []
        for transaction, group in itertools.groupby(self.statements, key=lambda each: each.transaction):
            texts = [each.sql.text for each in group]
            lines += [transaction.opening, *texts, "COMMIT"] if transaction else texts
        return "".join(f"{line}\n;\n" if "--" in line else f"{line};\n" for line in lines)

    @property
    def outline(self) -> tuple[str, ...]:
        return tuple(f"{each.transaction and each.transaction.opening} {each.sql.shape}" for each in self.statements)


def read_then_write_units(traffic: Traffic, changed_shapes: frozenset[str]) -> list[Unit]:
    """One for each call of a changed function, or else for each committed transaction with a changed statement."""
    units = [
        Unit(call.name, sent, traffic)
        for call in _undisturbed(traffic.calls)
        for sent in _by_session(traffic.during(call))
    ]
    if not (units := [unit for unit in units if _reads_then_writes(unit.statements)]):
        for sent in _committed_transactions(traffic):
            name = Sighting(traffic, sent[0]).caller if sent else ""
            if _reads_then_writes(sent) and (name or any(each.sql.shape in changed_shapes for each in sent)):
                units.append(Unit(name, sent, traffic))
    return list({unit.outline: unit for unit in reversed(units)}.values())[::-1]


def _undisturbed(calls: Sequence[Span]) -> list[Span]:
    """While two threads are in a call, the time does not tell which of them sent a statement."""
    return [a for a in calls if not any(b is not a and b.start < a.end and a.start < b.end for b in calls)]


def _by_session(sent: Sequence[Sent]) -> Iterator[list[Sent]]:
    sessions: dict[str, list[Sent]] = defaultdict(list)
    for each in sent:
        sessions[each.received.session].append(each)
    for statements in sessions.values():
        if not any(each.sql.verb == "rollback" for each in statements):
            yield _raced(statements)


def _committed_transactions(traffic: Traffic) -> Iterator[list[Sent]]:
    members: dict[Transaction, list[Sent]] = defaultdict(list)
    for each in traffic.sent:
        if each.transaction and each.transaction.ending == "commit":
            members[each.transaction].append(each)
    return (_raced(sent) for sent in members.values() if len(sent) <= 2 * _LONGEST and not any(s.defines for s in sent))


def _raced(sent: Sequence[Sent]) -> list[Sent]:
    return [each for each in sent if each.received.engine == "postgresql" and each.sql.verb in _RACED_VERBS]


def _reads_then_writes(sent: Sequence[Sent]) -> bool:
    queries = [each.sql for each in sent if each.is_query] if len(sent) <= _LONGEST else []
    return any(
        first.is_read and first.tables & second.written_tables for first, second in itertools.combinations(queries, 2)
    )
