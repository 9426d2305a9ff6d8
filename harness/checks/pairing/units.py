"""Finds the captured runs of statements that read a table and then write to it, which is what can race."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.checks.pairing.pair import Sighting
from harness.checks.pairing.traffic import Sent, Span, Traffic, Transaction
from harness.dialects.registry import dialects

LONGEST = 16
_RACED_VERBS = ("select", "with", "insert", "update", "delete", "merge", "lock", "set")


@dataclass(frozen=True)
class Unit:
    name: str
    """The changed function that sent it, if that is known."""
    statements: Sequence[Sent]
    traffic: Traffic
    test: str = ""
    path: str = ""
    rows: str = ""
    """Rows on which the code is known to take this path."""

    @property
    def sighting(self) -> Sighting:
        return Sighting(self.traffic, next(each for each in self.statements if each.is_query), self.test)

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
        return tuple(f"{each.transaction and each.transaction.opening} {each.sql.pattern}" for each in self.statements)

    @property
    def key(self) -> tuple[str, ...]:
        """The same for calls of one function that differ only in how often a loop sends its statements."""
        return self.path, self.name, *dict.fromkeys(self.outline)


def read_then_write_units(traffic: Traffic, changed_shapes: frozenset[str]) -> list[Unit]:
    """One for each call of a changed function, or else for each committed transaction with a changed statement."""
    tests = {call: test for test in traffic.by_test for call in traffic.calls_in(test)}
    units = [
        Unit(call.name, sent, traffic, tests.get(call, ""), call.path)
        for call in undisturbed_calls(traffic)
        for sent in _by_session(traffic.during(call))
    ]
    units = [unit for unit in units if _reads_then_writes(unit.statements)]
    known, covered = {unit.name for unit in units}, {each for unit in units for each in unit.statements}
    for sent in filter(_reads_then_writes, _committed_transactions(traffic)):
        name = Sighting(traffic, sent[0]).caller
        if (
            covered.isdisjoint(sent)
            and name not in known
            and (name or any(s.sql.shape in changed_shapes for s in sent))
        ):
            units.append(Unit(name, sent, traffic))
    units.sort(key=lambda unit: len(unit.statements))
    return list({unit.key: unit for unit in reversed(units)}.values())[::-1]


def undisturbed_calls(traffic: Traffic) -> list[Span]:
    """The outermost. While two threads are in a call, the time does not tell which of them sent a statement."""
    calls = traffic.calls
    ends = list(itertools.accumulate((call.end for call in calls), max, initial=0.0))
    starts = [*(call.start for call in calls[1:]), math.inf]
    return [
        call for call, end, start in zip(calls, ends, starts, strict=False) if end <= call.start and call.end <= start
    ]


def _by_session(sent: Sequence[Sent]) -> Iterator[list[Sent]]:
    sessions: dict[str, list[Sent]] = defaultdict(list)
    for each in sent:
        sessions[each.received.session].append(each)
    for statements in sessions.values():
        if not any(each.sql.kind == "rollback" for each in statements):
            yield _raced(statements)


def _committed_transactions(traffic: Traffic) -> Iterator[list[Sent]]:
    members: dict[Transaction, list[Sent]] = defaultdict(list)
    for each in traffic.sent:
        if each.transaction and each.transaction.ending == "commit":
            members[each.transaction].append(each)
    return (_raced(sent) for sent in members.values() if len(sent) <= 2 * LONGEST and not any(s.defines for s in sent))


def _raced(sent: Sequence[Sent]) -> list[Sent]:
    raced = {each.engine for each in dialects() if "race" in each.experiments}
    return [each for each in sent if each.received.engine in raced and each.sql.kind in _RACED_VERBS]


def _reads_then_writes(sent: Sequence[Sent]) -> bool:
    read: set[str] = set()
    for sql in (each.sql for each in sent if each.is_query):
        if read & sql.writes:
            return True
        read |= sql.relations if sql.is_read else set()
    return False
