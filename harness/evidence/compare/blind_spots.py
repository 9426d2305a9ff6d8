"""What an edit could change without any data set showing it: counts that are too large, and values left to chance."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from harness.evidence.compare.queries import QueryScript
from harness.evidence.compare.query_diff import QueryDiff
from harness.evidence.generator.hints import MOST_ROWS, Phrase
from harness.evidence.generator.space import DataSpace
from harness.sql.tokens import Token, tokenize

_CUTTING = frozenset({"limit", "offset", "fetch"})
_WITHIN_A_CUT = frozenset({"", "(", ",", "first", "next"})
_BY_CHANCE = re.compile(r"rand\w*|gen_random_uuid|uuid_generate_v[14]\w*|generateuuid\w+|clock_timestamp|timeofday")


@dataclass(frozen=True)
class _Cut:
    """A LIMIT, OFFSET or FETCH with a number."""

    rows: int
    word: str
    sorting: tuple[str, ...]
    """Its ORDER BY. At the top level only whether it has one, since there the order itself is compared."""
    inside: tuple[str, ...]
    outside: tuple[str, ...]
    """The words of its subquery, and the others."""

    def is_like(self, other: "_Cut") -> bool:
        """An edit to one side of it shows on few rows. One to both sides may have moved a filter across it."""
        is_alike = (self.rows, self.word, self.sorting) == (other.rows, other.word, other.sorting)
        return is_alike and (self.inside == other.inside or self.outside == other.outside)


def unreached_counts(
    scripts: tuple[QueryScript, QueryScript], space: DataSpace, edit: QueryDiff, most_returned: int
) -> list[int]:
    """The numbers of rows at which the queries may part ways, and which no data set reached.

    `most_returned` is the size of the largest result. If that is one row, the queries look a row up by its key.
    """
    old, new = ([*_cuts(script)] for script in scripts)
    edited = [cut for ours, theirs in ((old, new), (new, old)) for cut in ours if not any(map(cut.is_like, theirs))]
    counts = {cut.rows for cut in edited if cut.rows > MOST_ROWS or _is_beyond_results(cut, most_returned)}
    counts |= {cut.rows for cut in old if cut.word == "offset" and cut.rows > MOST_ROWS}
    if edit.changes_sources:
        in_views = [phrase for phrase in space.hints.phrases if phrase not in edit.all_phrases]
        counts |= {rows for phrase in in_views if _CUTTING & set(phrase.names) for rows in _large(phrase)}
    for phrase in space.hints.count_conditions(columns=space.related.keys()):
        if phrase in edit.phrases or not _lets_small_groups_through(phrase, space):
            counts.update(_large(phrase))
    return sorted(counts)


def changes_a_value_of_chance(edit: QueryDiff) -> bool:
    """Whether the edit is in an expression that differs from run to run, and so is masked."""
    return any(_BY_CHANCE.fullmatch(name) for phrase in edit.phrases for name in phrase.names)


def _is_beyond_results(cut: _Cut, most_returned: int) -> bool:
    return not cut.outside and cut.word != "offset" and 1 < most_returned < cut.rows


def _large(phrase: Phrase) -> list[int]:
    return [int(text) for text in phrase.numbers if text.isdigit() and int(text) > MOST_ROWS]


def _lets_small_groups_through(phrase: Phrase, space: DataSpace) -> bool:
    """As `HAVING count(*) < 1000` does, which therefore hides nothing else in the query."""
    is_upper_bound = phrase.comparison in ([sign, number] for sign in ("<", "<=") for number in phrase.numbers)
    return is_upper_bound and phrase.names[0] in ("having", "where", "and") and "case" not in space.hints.names


def _cuts(script: QueryScript) -> Iterator[_Cut]:
    for text in script.texts:
        tokens = tokenize(text, script.engine)
        words = [token.text for token in tokens]
        for index, token in enumerate(tokens):
            if token.syntax in _CUTTING:
                start, end = _enclosing(tokens, index)
                order = max((place for place in range(start, index) if tokens[place].syntax == "order"), default=index)
                is_top = start == 0 and tokens[0].syntax != "insert"
                sorting = tuple(words[order:index][: 1 if is_top else None])
                inside, outside = tuple(words[start:end]), (*words[:start], *words[end:])
                for rows in _numbers(tokens[index + 1 :]):
                    yield _Cut(rows, token.syntax, sorting, inside, outside)


def _numbers(tokens: list[Token]) -> Iterator[int]:
    for token in tokens:
        if token.syntax not in _WITHIN_A_CUT:
            return
        if token.text.isdigit():
            yield int(token.text)


def _enclosing(tokens: list[Token], index: int) -> tuple[int, int]:
    """The range between the nearest parentheses around this token, or else that of all tokens."""
    openings = []
    for place, token in enumerate(tokens):
        if token.syntax == "(":
            openings.append(place)
        elif token.syntax == ")" and openings and (start := openings.pop()) < index < place:
            return start + 1, place
    return 0, len(tokens)
