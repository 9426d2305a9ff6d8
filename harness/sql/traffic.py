"""The statements of one side's run, sorted by the test and the call that sent them."""

import bisect
import functools
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from harness.databases.script import split_statements
from harness.databases.statements import Received
from harness.sql.statement import Sql

WHOLE_RUN = "the whole run"

MOST_STATEMENTS = 60_000
MOST_CALLS_A_TEST = 30
_MOST_CHARACTERS = 60_000_000
_LONGEST_QUERY = 50_000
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
        return Sql(_CURSOR.sub("", self.text), self.received.engine).bound(self.received.values)

    @property
    def defines(self) -> bool:
        return bool(_DEFINES.match(self.text))

    @property
    def is_query(self) -> bool:
        return not self.defines and len(self.text) <= _LONGEST_QUERY and self.sql.is_query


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
        return cls(sent, spans, frozenset(passed), cut_off=len(sent) == MOST_STATEMENTS or size > _MOST_CHARACTERS)

    def of_tests(self, tests: Collection[str]) -> "Traffic":
        """As if only those tests had run, on the schema that the whole run gave them."""
        others = [span for span in self.spans if span.kind == "test" and span.name not in tests]
        if not others:
            return self
        kept = [span for span in self.spans if span.kind == "test" and span.name in tests]
        calls = [call for call in self.calls if any(span.start <= call.start <= span.end for span in kept)]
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
        tests = {span.name: self.during(span) for span in self.spans if span.kind == "test"} or {WHOLE_RUN: self.sent}
        return {name: [each for each in sent if each.is_query] for name, sent in tests.items()}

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
        around = next((span for span in self.spans if span.kind == "test" and span.name == test), None)
        return [call for call in self.calls if not around or around.start <= call.start <= around.end]

    def calls_noted_until(self, test: str) -> float:
        """A test's later calls have no span, so what they sent must not be put down to the earlier ones."""
        outer = self.calls_in(test)
        starts = {s.start for s in self.spans if s.kind == "call" and any(c.start <= s.start <= c.end for c in outer)}
        return max(call.end for call in outer) if len(starts) >= MOST_CALLS_A_TEST else math.inf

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

        earlier = itertools.takewhile(lambda each: each is not statement, self.sent)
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
