"""Finds the values that the patched code sends in place of the base's, in statements that are otherwise the same."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from harness.checks.pairing.columns import column_beside
from harness.checks.pairing.pair import Sighting
from harness.checks.pairing.traffic import Sent, Traffic
from harness.sql.parse import VALUE, Sql

# Moments, tokens and UUIDs come out differently each time that a test runs.
_BY_CHANCE = re.compile(r".*(?:\d\d:\d\d:\d\d|[0-9a-f]{8}-|[0-9a-f]{16})", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class ChangedValue:
    column: str
    before: Sighting
    after: Sighting


def changed_values(
    before: Traffic, after: Traffic, base_again: Callable[[Sequence[str]], Traffic], matters: Callable[[Sighting], bool]
) -> Iterator[ChangedValue]:
    """A value counts only if the test had sent the same up to the call, and a second run of the base sends it again."""
    pairs = [(old, seen) for old, seen in _with_other_values(before, after) if matters(seen)]
    second = base_again(sorted({seen.test for _, seen in pairs})) if pairs else Traffic()
    for old, seen in pairs:
        again = [each.sql for each in second.queries.get(seen.test, ()) if each.sql.words == old.sql.words]
        differing = _differing(old.sql, seen.sent.sql)
        if steady := [i for i in differing if any(sql.tokens[i].text == old.sql.tokens[i].text for sql in again)]:
            yield ChangedValue(column_beside(seen.sent.sql, steady[0]), Sighting(before, old, seen.test), seen)


def _with_other_values(before: Traffic, after: Traffic) -> Iterator[tuple[Sent, Sighting]]:
    for test in (test for test in after.queries if test in before.queries and after.calls_in(test)):
        if after.is_threaded(test) or before.is_threaded(test):
            continue
        for old, new in _twins(before.queries[test], after.queries[test]):
            if _differing(old.sql, new.sql):
                if new.received.time < after.calls_in(test)[0].start:
                    break  # The test's own rows are random.
                yield old, Sighting(after, new, test)


def _twins(old: list[Sent], new: list[Sent]) -> Iterator[tuple[Sent, Sent]]:
    """Two statements that have only changed places are no twins."""
    matcher = difflib.SequenceMatcher(None, [each.sql.shape for each in old], [each.sql.shape for each in new])
    old_texts, new_texts = ({each.sql.text for each in side} for side in (old, new))
    for a, b, size in matcher.get_matching_blocks():
        pairs = zip(old[a : a + size], new[b : b + size], strict=True)
        yield from ((x, y) for x, y in pairs if x.sql.text not in new_texts or y.sql.text not in old_texts)


def _differing(old: Sql, new: Sql) -> list[int]:
    """The positions of the values that differ. Ids do not count: one row more or less shifts all that follow."""
    return [
        index
        for index, word in enumerate(new.words if old.words == new.words else ())
        if word == VALUE and old.tokens[index].text != new.tokens[index].text
        if not all(_BY_CHANCE.match(sql.tokens[index].text) for sql in (old, new))
        if not (new.tokens[index].text.isdecimal() and re.search(r"(?:^|_)(?:id|pk)$", column_beside(new, index)))
    ]
