"""Pairs the statements that the same test sent on the two sides. That is for code that replay cannot call.

A read that selects other columns, or is sent more or less often, is not compared, since only the code knows what
becomes of its rows. A statement that only gains or loses a column along with the schema needs no comparison.
"""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from harness.checks.pairing.columns import assigned_width, column_beside, inserted_columns, listed_rows, selected_width
from harness.checks.pairing.pair import Pair, Pairing, Sighting, Unpaired, best_matches, likeness_between
from harness.checks.pairing.traffic import Sent, Traffic
from harness.sql.edits import Edit
from harness.sql.parse import VALUE, Sql
from harness.workspace.change import FileChange

# Ids, and whatever else comes out differently each time that a test runs.
_GENERATED = re.compile(r"[{\[]?[\d, ]+[}\]]?|.*[0-9a-f]{8}.*", re.IGNORECASE | re.DOTALL)
_COLUMNS_OF_A_WHOLE_ROW = 3
_CLOCK_DRIFT_SECONDS = 1800


@dataclass(frozen=True)
class Edited:
    """The text that a patch removes and adds, where a changed constant is to be found."""

    removed: str
    added: str
    tests_own: frozenset[tuple[bool, str]] = frozenset()
    """Values that one test stored by itself on one side only, each with whether that is the base. They are random."""

    @classmethod
    def of(cls, files: Sequence[FileChange]) -> "Edited":
        removed = [line for file in files for line in file.removed_lines.values()]
        return cls("\n".join(removed), "\n".join(line for file in files for line in file.added_lines.values()))

    def within(self, test: str, before: Traffic, after: Traffic) -> "Edited":
        old, new = _stored_by(test, before), _stored_by(test, after)
        own = {(True, value) for value in old - new} | {(False, value) for value in new - old}
        return replace(self, tests_own=frozenset(own))

    def is_tests_own(self, old: str, new: str) -> bool:
        return {(True, old.strip("%")), (False, new.strip("%"))} <= self.tests_own

    def explains(self, old: str, new: str) -> bool:
        """Whether the patch, and not chance, made the one value into the other."""
        if self.is_tests_own(old, new):
            return False
        with suppress(ValueError, TypeError):
            if ":" in old or re.fullmatch(r"\d{4}-\d\d-\d\d", old):
                drift = datetime.fromisoformat(new) - datetime.fromisoformat(old)
                return abs(drift.total_seconds()) > _CLOCK_DRIFT_SECONDS
        gained = _count(new, self.added) > _count(new, self.removed)
        lost = _count(old, self.removed) > _count(old, self.added)
        return gained and lost if _GENERATED.fullmatch(new) else gained or lost


def pair_captured(before: Traffic, after: Traffic, edited: Edited) -> Pairing:
    pairing = Pairing()
    known: set[tuple[str, str]] = set()
    uneven: dict[tuple[str, str], Sighting] = {}
    scores: dict[tuple[str, str], float] = {}

    def likeness(old: Sql, new: Sql) -> float:
        """Many tests send the same shapes."""
        if (key := (old.shape, new.shape)) not in scores:
            scores[key] = likeness_between(old, new)
        return scores[key]

    for test in (test for test in after.queries if test in before.queries):
        in_test = edited.within(test, before, after)
        for old, new in _versions(before, after, test, in_test, likeness):
            if (key := (old.sql.shape, new.sql.shape)) in known:
                continue
            if len({listed_rows(old.sql), listed_rows(new.sql)} - {0}) > 1:
                uneven[key] = Sighting(after, new, test)  # Another test may send as many on both sides.
                continue
            known.add(key)
            _add(pairing, Sighting(before, old, test), Sighting(after, new, test), in_test)
    reason = "it lists another number of rows on each side"
    pairing.unpaired += [Unpaired(seen.sent.sql, reason, seen=seen) for key, seen in uneven.items() if key not in known]
    paired = {shape for key in (*known, *uneven) for shape in key}
    pairing.unpaired += [
        Unpaired(s.sent.sql, "the base does not send it", "patch", s) for s in _alone(after, before, paired)
    ]
    pairing.unpaired += [Unpaired(s.sent.sql, "it is no longer sent", "base", s) for s in _alone(before, after, paired)]
    return pairing


def _add(pairing: Pairing, before: Sighting, after: Sighting, edited: Edited) -> None:
    def leave_out(reason: str) -> None:
        pairing.unpaired.append(Unpaired(after.sent.sql, reason, seen=after))

    test = after.test
    old, new, label = before.sent.sql, after.sent.sql, f"a statement that {test} sends"
    if old.shape == new.shape:
        label += " (with other values, which may also come from an earlier step)"
    if columns := _other_meaning(old, new, edited):
        leave_out(f"it has a parameter for {columns}")
        return
    aligned, unexplained = _aligned(old, new, edited)
    pairing.pairs.append(Pair(label, None, aligned, new, before, after))
    if unexplained:
        leave_out("a parameter has another value on each side, and only the patch's was tried")


def _stored_by(test: str, traffic: Traffic) -> set[str]:
    """The values that a test inserted outside any call of the changed code."""
    inserts = (each for each in traffic.queries[test] if each.sql.kind == "insert")
    return {token.text for each in inserts if not Sighting(traffic, each, test).calls for token in each.sql.tokens}


def _versions(
    before: Traffic, after: Traffic, test: str, edited: Edited, likeness_of: Callable[[Sql, Sql], float]
) -> Iterator[tuple[Sent, Sent]]:
    old, new = before.queries[test], after.queries[test]
    shapes = [[each.sql.shape for each in side] for side in (old, new)]
    # Threads, or a branch that only one side takes, can line a statement up with another run of itself.
    sent_before = {each.sql.text for each in old}
    for tag, a, b, c, d in difflib.SequenceMatcher(None, shapes[0], shapes[1]).get_opcodes():
        if tag == "equal":
            same_shape = ((x, y) for x, y in zip(old[a:b], new[c:d], strict=True) if y.sql.text not in sent_before)
            # An insert mostly carries a test's own rows, which may be random.
            yield from (
                (x, y) for x, y in same_shape if x.sql.kind != "insert" and _constant_changed(x.sql, y.sql, edited)
            )
    gone, come = (_distinct(side, set(other)) for side, other in ((old, shapes[1]), (new, shapes[0])))
    same_way, times = test in before.passed and test in after.passed, [Counter(side) for side in shapes]

    def likeness(x: Sent, y: Sent) -> float:
        # Where a test fails on one side, the two go different ways through code that did not change.
        familiar = x.sql.shape in after.shapes and y.sql.shape in before.shapes
        is_other = (familiar and not same_way) or _inserts_other_columns(x.sql, y.sql)
        # A save of the whole row writes back what it has read, which generated rows would not hold.
        is_other |= abs(assigned_width(x.sql) - assigned_width(y.sql)) >= _COLUMNS_OF_A_WHOLE_ROW
        # Other columns, or one query in place of many, tell nothing until code has made its result of them.
        is_other |= selected_width(x.sql) != selected_width(y.sql)
        is_other |= same_way and x.sql.is_read and times[0][x.sql.shape] != times[1][y.sql.shape]
        return 0.0 if is_other else likeness_of(x.sql, y.sql)

    yield from best_matches(gone, come, likeness)


def _inserts_other_columns(old: Sql, new: Sql) -> bool:
    """That follows from a migration, which is rehearsed, and no one schema would take both statements."""
    return bool(listed_rows(old) and listed_rows(new)) and inserted_columns(old) != inserted_columns(new)


def _distinct(sent: Sequence[Sent], without: set[str]) -> list[Sent]:
    first = {each.sql.shape: each for each in reversed(sent) if each.sql.shape not in without}
    return list(reversed(first.values()))


def _differing_values(old: Sql, new: Sql) -> Iterator[tuple[int, int]]:
    """The positions of values that stand in the same place and are not the same."""
    for a, b, size in difflib.SequenceMatcher(None, old.words, new.words, autojunk=False).get_matching_blocks():
        # A value with none of its surroundings matched is matched by accident.
        places = ((a + offset, b + offset) for offset in range(size if size > 1 else 0))
        yield from ((i, j) for i, j in places if old.words[i] == VALUE and old.tokens[i].text != new.tokens[j].text)


def _constant_changed(old: Sql, new: Sql, edited: Edited) -> bool:
    if old.text == new.text:
        return False
    if len(old.words) != len(new.words):
        odd = {token.text for token in old.values} ^ {token.text for token in new.values}
        return any(_count(value, edited.added) != _count(value, edited.removed) for value in odd)
    return any(edited.explains(old.tokens[i].text, new.tokens[j].text) for i, j in _differing_values(old, new))


def _other_meaning(old: Sql, new: Sql, edited: Edited) -> str | None:
    """Where one side looks a row up by its path and the other by its id, only the code knows that they go together."""
    for i, j in _differing_values(old, new):
        was, now = column_beside(old, i), column_beside(new, j)
        if was != now and not edited.explains(old.tokens[i].text, new.tokens[j].text):
            return f"{was or 'no column'} on the base and for {now or 'no column'} on the patch"
    return None


def _aligned(old: Sql, new: Sql, edited: Edited) -> tuple[Sql, bool]:
    """The base's statement with the patch's ids and clock, and whether any other value differed."""
    chance = [
        (i, j) for i, j in _differing_values(old, new) if not edited.explains(old.tokens[i].text, new.tokens[j].text)
    ]
    by_place = {old.tokens[i]: new.text[new.tokens[j].start : new.tokens[j].end] for i, j in chance}
    by_text = {token.text: typed for token, typed in by_place.items() if len(token.text) > 8}
    replacements = {token: by_text[token.text] for token in old.values if token.text in by_text} | by_place
    unexplained = [
        j
        for i, j in chance
        if not edited.is_tests_own(old.tokens[i].text, new.tokens[j].text)
        if not (_GENERATED.fullmatch(new.tokens[j].text) or re.match(r"\d{4}-\d\d-\d\d.\d\d:", new.tokens[j].text))
    ]
    return old.edited(*(Edit(token.start, token.end, text) for token, text in replacements.items())), bool(unexplained)


def _count(value: str, text: str) -> int:
    return len(re.findall(rf"(?<![\w.]){re.escape(value)}(?!\w)", text, re.IGNORECASE)) if value else 0


def _alone(side: Traffic, other: Traffic, paired: set[str]) -> Iterator[Sighting]:
    """Once for each test that sends a statement which the other side has nothing like, or makes a write more often."""
    known = {each.sql.pattern for sent in other.queries.values() for each in sent}
    for test, sent in side.queries.items():
        can_be_counted = test in side.passed and test in other.passed and not side.is_threaded(test)
        surplus = _writes(sent) - _writes(other.queries.get(test, ())) if can_be_counted else Counter()
        found: dict[str, Sighting] = {}
        for each in (each for each in sent if each.sql.shape not in paired and each.sql.pattern not in found):
            seen = Sighting(side, each, test)
            # A test's own set-up may send the same write, so the changed code has to be seen sending it.
            if each.sql.pattern not in known or (each.sql.pattern in surplus and seen.calls):
                found[each.sql.pattern] = seen
        yield from found.values()


def _writes(sent: Sequence[Sent]) -> Counter[str]:
    """An INSERT of several rows counts for each."""
    return Counter(each.sql.pattern for each in sent if not each.sql.is_read for _ in range(listed_rows(each.sql) or 1))
