"""The statements of one side's run, sorted by the test and the call that sent them."""

import bisect
import functools
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from harness.dialects.statements import Received
from harness.migrations import BOOKKEEPING_TABLES
from harness.sql.parse import Sql, with_values
from harness.sql.script import split_statements

WHOLE_RUN = "the whole run"
SET_UP = "the tests' set-up"

MOST_STATEMENTS = 60_000
MOST_CALLS_A_TEST = 30
_MOST_CHARACTERS = 60_000_000
_LONGEST_QUERY = 50_000
_LONGEST_RUN_SECONDS = 10**6
_CURSOR = re.compile(r"(?is)^DECLARE\s.*?\sCURSOR\s.*?FOR\s")
_DEFINES = re.compile(r"(?i)(?:CREATE|ALTER|DROP|DO|RENAME|SET\s+(?:\w+\s+)?search_path)\b")
_ENDS = re.compile(r"(?i)(?:(COMMIT|END)|ROLLBACK(?!\s+TO)|ABORT)\b")
_BEGINS = re.compile(r"(?i)(?:BEGIN|START\s+TRANSACTION)\b")


@dataclass(frozen=True)
class Span:
    """The time that a test, or one call of a changed function, took."""

    kind: Literal["test", "call"]
    name: str
    start: float
    end: float
    thread: int = 0
    path: str = ""
    line: int = 0
    """Where the function that was called begins."""


@dataclass(eq=False)
class Transaction:
    opening: str
    ending: Literal["open", "commit", "rollback"] = "open"
    ended_at: float = float("inf")


@dataclass(frozen=True, eq=False)
class Sent:
    """One statement as a server received it."""

    received: Received
    text: str
    transaction: Transaction | None

    @functools.cached_property
    def sql(self) -> Sql:
        """With its bind values in place."""
        return with_values(_CURSOR.sub("", self.text), self.received.engine, self.received.values)

    @property
    def defines(self) -> bool:
        return bool(_DEFINES.match(self.text))

    @property
    def is_bookkeeping(self) -> bool:
        """Whether it is about a migration tool's own records."""
        return any(table.endswith(tuple(BOOKKEEPING_TABLES)) for table in self.sql.tables)

    @functools.cached_property
    def is_query(self) -> bool:
        return not self.defines and len(self.text) <= _LONGEST_QUERY and self.sql.is_query and not self.is_bookkeeping


@dataclass(frozen=True)
class Traffic:
    sent: Sequence[Sent] = ()
    spans: Sequence[Span] = ()
    passed: frozenset[str] = field(default_factory=frozenset)
    """The tests that ran to their end."""
    cut_off: bool = False

    @classmethod
    def of(cls, log: Iterable[Received], spans: Sequence[Span], passed: Iterable[str]) -> "Traffic":
        sent, size = [], 0
        for statement in itertools.islice(_statements(log), MOST_STATEMENTS):
            if (size := size + len(statement.text)) > _MOST_CHARACTERS:
                break
            sent.append(statement)
        sent.sort(key=lambda statement: statement.received.time)
        whole = cls(sent, spans, frozenset(passed), cut_off=len(sent) == MOST_STATEMENTS or size > _MOST_CHARACTERS)
        # A class's set-up may be all that calls a changed function, and it runs between the tests.
        within = {call for calls in whole._calls_by_test.values() for call in calls}
        set_up = [Span("test", SET_UP, call.start, call.end) for call in whole.calls if call not in within]
        return replace(whole, spans=[*spans, *set_up], passed=whole.passed | {SET_UP}) if set_up else whole

    @classmethod
    def one_after_another(cls, runs: Sequence["Traffic"]) -> "Traffic":
        """Of runs that overlapped, each on servers of its own. They are moved apart in time."""
        sent, spans = list[Sent](), list[Span]()
        for number, run in enumerate(runs):
            later = 2 * number * _LONGEST_RUN_SECONDS
            for transaction in {each.transaction for each in run.sent if each.transaction}:
                transaction.ended_at += later
            sent += (
                replace(each, received=replace(each.received, time=each.received.time + later)) for each in run.sent
            )
            spans += (replace(span, start=span.start + later, end=span.end + later) for span in run.spans)
        passed = frozenset[str]().union(*(run.passed for run in runs))
        return cls(sent, spans, passed, cut_off=any(run.cut_off for run in runs))

    def of_tests(self, tests: Collection[str]) -> "Traffic":
        """As if only those tests had run, on the schema that the whole run gave them."""
        others = [span for span in self.spans if span.kind == "test" and span.name not in tests]
        if not others:
            return self
        kept = [span for span in self.spans if span.kind == "test" and span.name in tests]
        calls = [call for test in tests for call in self.calls_in(test)]
        own = {each for span in kept for each in self.during(span)}
        return replace(self, sent=[each for each in self.sent if each in own or each.defines], spans=kept + calls)

    @property
    def in_tests(self) -> Sequence[Sent]:
        """Without what built the schema before them."""
        tests = [span for span in self.spans if span.kind == "test"]
        return [each for span in tests for each in self.during(span)] if tests else self.sent

    @functools.cached_property
    def queries(self) -> Mapping[str, list[Sent]]:
        """By test. A runner that names no tests gives one entry."""
        return {test: [each for each in sent if each.is_query] for test, sent in self.by_test.items()}

    @functools.cached_property
    def by_test(self) -> Mapping[str, list[Sent]]:
        """All statements, and not only the queries."""
        sent: dict[str, list[Sent]] = defaultdict(list)
        for span in self._tests:
            sent[span.name] += self.during(span)
        return dict(sent)

    @functools.cached_property
    def _tests(self) -> list[Span]:
        return [span for span in self.spans if span.kind == "test"] or [Span("test", WHOLE_RUN, 0, math.inf)]

    @functools.cached_property
    def _calls_by_test(self) -> Mapping[str, list[Span]]:
        calls = sorted((span for span in self.spans if span.kind == "call"), key=lambda span: (span.start, -span.end))
        found: dict[str, list[Span]] = defaultdict(list)
        for test in self._tests:
            first = bisect.bisect_left(calls, test.start, key=lambda call: call.start)
            found[test.name] += calls[first : bisect.bisect(calls, test.end, key=lambda call: call.start)]
        return dict(found)

    @functools.cached_property
    def shapes(self) -> frozenset[str]:
        return frozenset(each.sql.shape for sent in self.queries.values() for each in sent)

    @functools.cached_property
    def calls(self) -> list[Span]:
        """Without those that another call of the same thread encloses."""
        calls: list[Span] = []
        ends: dict[int, float] = defaultdict(float)
        for span in sorted(
            (span for span in self.spans if span.kind == "call"), key=lambda span: (span.start, -span.end)
        ):
            if span.end > ends[span.thread]:
                calls.append(span)
                ends[span.thread] = span.end
        return calls

    def calls_in(self, test: str) -> list[Span]:
        """Outer ones first. A generator's has a span for each time that it stopped."""
        return self._calls_by_test.get(test, [])

    def is_threaded(self, test: str) -> bool:
        """Then chance decides the order of its statements, and how often some are sent."""
        return len({call.thread for call in self.calls_in(test)}) > 1

    def outer_calls_in(self, test: str) -> int:
        return len(self._outer_calls.intersection(self.calls_in(test)))

    @functools.cached_property
    def _outer_calls(self) -> frozenset[Span]:
        return frozenset(self.calls)

    def calls_noted_until(self, test: str) -> float:
        """A function's later calls in a test have no span, so what they sent must not be put down to earlier ones."""
        calls = self.calls_in(test)
        counts = Counter((path, line) for path, line, _ in {(call.path, call.line, call.start) for call in calls})
        ends = (
            max(c.end for c in calls if (c.path, c.line) == key) for key, n in counts.items() if n >= MOST_CALLS_A_TEST
        )
        return min(ends, default=math.inf)

    def during(self, span: Span) -> Sequence[Sent]:
        first, last = (
            bisect.bisect(self.sent, at, key=lambda each: each.received.time) for at in (span.start, span.end)
        )
        return self.sent[first:last]

    def definitions_before(self, statement: Sent) -> list[Sent]:
        """What had shaped the statement's server by then, without what had been rolled back."""
        at, engine = statement.received.time, statement.received.engine

        def stands(each: Sent) -> bool:
            undone = each.transaction and each.transaction.ending == "rollback" and each.transaction.ended_at <= at
            return each.transaction is statement.transaction or not undone

        earlier: Iterable[Sent] = itertools.takewhile(lambda each: each is not statement, self.sent)
        earlier = itertools.dropwhile(lambda each: at - each.received.time > _LONGEST_RUN_SECONDS, earlier)
        return [each for each in earlier if each.defines and each.received.engine == engine and stands(each)]


def _statements(log: Iterable[Received]) -> Iterator[Sent]:
    """One message can hold several statements."""
    open_transactions: dict[str, Transaction] = {}
    for received in log:
        several = ";" in received.text or received.text.lstrip()[:2] in ("--", "/*")
        texts = (
            [s.text for s in split_statements(received.text, received.engine)] if several else [received.text.strip()]
        )
        for text in texts:
            if _BEGINS.match(text):
                open_transactions.setdefault(received.session, Transaction(text))
            yield Sent(received, text, open_transactions.get(received.session))
            if (end := _ENDS.match(text)) and (transaction := open_transactions.pop(received.session, None)):
                transaction.ending, transaction.ended_at = "commit" if end[1] else "rollback", received.time
