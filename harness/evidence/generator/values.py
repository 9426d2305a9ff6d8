"""Candidate values for a type. They include edge cases, and the server decides which are legal."""

import itertools
import re
import string
import uuid
from collections.abc import Callable, Sequence
from decimal import Decimal

from harness.evidence.generator.documents import document_pool
from harness.evidence.generator.hints import Phrase, elements
from harness.evidence.generator.patterns import matching_strings
from harness.evidence.generator.pools import ColumnHints, Pool, distinct
from harness.evidence.generator.tables import DataType, Value
from harness.evidence.generator.times import moment_pool

Compose = Callable[[DataType, Sequence[Value]], str]
"""Spells an array, a range, a tuple or a map (keys and values in turn) as one engine does."""

_NUMBER = re.compile(r"-?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d)?")
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_TEXT_EDGES = ["", "A", "B", " a", "a ", " ", "ab", "a b", "a_b", "a%", "1", "10", "01", "é", "a@b.co", "A@b.co", "a,b"]
_SUMMING = re.compile(r"^sum")
_FOLDING = re.compile(r"^(lower|upper|initcap|ilike|citext)|trim")
_READING_JSON = re.compile(r"^(json|simplejson|visitparam)")
_MOST_CHARACTERS = 1100


def candidates(type_: DataType, hints: ColumnHints, size: int, compose: Compose) -> Pool:
    """`size` is the number of plain values wanted, which bounds the rows of a table with a key of this type."""
    match type_.family:
        case "integer" | "decimal" | "float":
            return _number_pool(type_, hints, size)
        case "text":
            return _text_pool(type_, hints, size)
        case "date" | "timestamp":
            return moment_pool(type_, hints, size)
        case "json":
            return document_pool(hints, size)
        case "array" | "map" | "tuple" | "range":
            return _container_pool(type_, hints, size, compose)
        case "uuid":
            plain = [f"00000000-0000-4000-8000-{index + 1:012x}" for index in range(size)]
            return Pool(plain, [str(uuid.UUID(text)) for text in hints.strings if _UUID.fullmatch(text)])
        case "boolean":
            return Pool(["true", "false"])
        case "enum":
            return Pool(list(type_.labels), [text for text in hints.strings if text in type_.labels])
        case "time":
            plain = [f"{(9 + index) % 24:02}:{index // 24:02}:00" for index in range(size)]
            return Pool(plain, hints.strings, edges=["00:00:00", "23:59:59", "12:30:30.5"])
        case "interval":
            plain = [f"{index + 1} hours" for index in range(size)]
            return Pool(plain, list(hints.spans), edges=["0", "1 day", "25 hours", "1 month", "-1 hour", "90 seconds"])
    return Pool(list(type_.labels), hints.strings)


def _number_pool(type_: DataType, hints: ColumnHints, size: int) -> Pool:
    scale = 0 if type_.family == "integer" else 3 if type_.scale is None else min(type_.scale, 8)
    tick = Decimal(1).scaleb(-scale)
    low, high = type_.bounds or (-(10**12), 10**12)

    def spell(numbers: Sequence[Decimal | int]) -> list[str]:
        fitting = (
            Decimal(number) // tick * tick for number in numbers if low <= number <= high and -1e19 < number < 1e19
        )
        return distinct(f"{number.normalize() + 0:f}" for number in fitting)

    exact = [Decimal(text) for text in [*hints.numbers, *hints.strings] if _NUMBER.fullmatch(text)]
    near = [number + sign * step for number in exact for step in (tick, 1) for sign in (1, -1)]
    # Halves reach a threshold on a sum, and pairs one on arithmetic such as x + 10 > 50.
    near += [number * factor for number in exact[:6] for factor in (Decimal("0.5"), 2)]
    for first, second in itertools.permutations(exact[:3], 2):
        near += [first - second, first + second, *([first / second] if second else [])]
    exact += [number / 2 for number in exact] if hints.mention(_SUMMING) else []
    fractions = [Decimal(text) for text in ("0.5", "1.5", "2.5", "0.25", "0.03", "0.13", "9.99", "-0.5")]
    edges: list[Decimal | int] = [0, -1, -3, 10, 100, 250, 1000, *([tick, 1 + tick * 5, *fractions] if scale else [])]
    extremes: list[Decimal | int] = [high, low, 2**31, 40000, high - 1 + tick]
    return Pool(spell(range(1, size + 1)), spell(exact), spell(near), spell(edges), spell(extremes))


def _text_pool(type_: DataType, hints: ColumnHints, size: int) -> Pool:
    letters = string.ascii_lowercase
    plain = [*letters, *map("".join, itertools.product(letters, repeat=2))][:size]
    exact, near = list[str](), list[str]()
    for text in hints.strings:
        examples = matching_strings(text, min(size, 24))
        exact += examples[:3] if re.search(r"[%^\[]", text) and examples else [text]
        for base in [text.strip("%^$"), *examples[:2]]:
            near += [base, base.upper(), base.lower(), base + "x", "x" + base, base + " ", base[:-1], base + base]
        near += examples
    lengths = [int(text) for text in hints.numbers if text.isdigit() and 0 < int(text) < _MOST_CHARACTERS]
    near += [char * (length + step) for length in lengths[:4] for step in (0, 1, -1) for char in "aAbB12"]
    near += [text.ljust(length, char) for length in lengths[:2] for text in exact[:3] for char in "12Aa"]
    near += hints.numbers[:4]
    if hints.mention(_FOLDING):
        near += ["a", "A", "a ", " a", ""]
    if hints.mention(_READING_JSON):
        documents = document_pool(hints, size)
        exact, near = [*documents.exact, *exact], [*documents.near, *near]
    longest = min(type_.length or 300, _MOST_CHARACTERS)
    pool = Pool(plain, exact, near, _TEXT_EDGES, ["x" * longest, "it's"[:longest]])
    return pool.mapped(lambda text: text if len(text) <= (type_.length or _MOST_CHARACTERS) else None)


def _container_pool(type_: DataType, hints: ColumnHints, size: int, compose: Compose) -> Pool:
    pools = [candidates(part, _with_elements(hints), size, compose) for part in type_.parts]
    if not all(pool.plain for pool in pools):
        return Pool([compose(type_, [])])
    first, last = pools[0], pools[-1]
    plain: Sequence[Sequence[Value]]
    exact: Sequence[Sequence[Value]] = []
    near: list[Sequence[Value]] = []
    edges: list[Sequence[Value]] = [[]]
    if type_.family == "tuple":
        plain, edges = list(zip(*(pool.plain for pool in pools), strict=False)), []
    elif type_.family == "range":
        plain = list(itertools.pairwise(first.plain))
        near = list(itertools.permutations([*first.exact[:3], *first.plain[:4]], 2))
        edges += [[first.plain[0], None], [None, first.plain[1]]]
    elif type_.family == "map":
        plain = [[first.plain[0], value] for value in last.plain]
        exact = list(itertools.product(first.exact[:4], last.exact[:4] or last.plain[:1]))
        near = list(itertools.product(first.exact[:4], [*last.plain[:2], *last.edges[:2]]))
        edges += [[part for key in first.exact[:4] for part in (key, value)] for value in last.exact[:4]]
    else:
        one, other = first.plain[0], first.plain[-1]
        plain = [[value] for value in first.plain]
        exact = [*([value] for value in first.exact), *([first.exact] if first.exact else [])]
        near = [*itertools.product([*first.exact[:4], one], repeat=2), *([value] for value in first.near[:6])]
        lengths = [int(text) + step for text in hints.numbers[:3] if text.isdigit() for step in (0, 1)]
        near += [(first.plain * 8)[start : start + n] for n in lengths if n < 64 for start in (0, 1)]
        edges += [[one, one], [other, one], first.plain[:3], first.edges[:1]]
        edges += [[None], *([value, None] for value in [one, *first.exact[:2]])] if type_.parts[0].nullable else []
    return Pool(*(distinct(compose(type_, items) for items in group) for group in (plain, exact, near, edges)))


def _with_elements(hints: ColumnHints) -> ColumnHints:
    """A constant such as '{a,b}' or '[1,5)' stands for its elements."""
    phrases = [
        Phrase(phrase.names, phrase.numbers, [part for text in phrase.strings for part in elements(text)])
        for phrase in hints.phrases
    ]
    return ColumnHints(phrases, hints.spans)
