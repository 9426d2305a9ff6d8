"""The ways in which a value can change from one copy of a data set to the next, as SQL.

The SQL reads two numbers: `copy` counts the copies in the order of insertion, and `step` is 0 in the one that keeps
the original values.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from harness.evidence.generator.tables import NUMBERS, DataType, Value

_DAY = 86_400
_TIME_SPANS = (3650 * _DAY, 20 * _DAY)
"""Long enough for a filter on one year to be selective; short enough for one partition."""
_UNIQUE_DATE_STEP = 397 * _DAY
_WIDEST = 2**53


@dataclass(frozen=True)
class ShiftSyntax:
    literal: Callable[[Value, DataType], str]
    later: str
    """A template for a `moment` plus `seconds`."""
    uuid: str
    """A template for a UUID made from a `text`."""

    def typed(self, value: Value, type_: DataType) -> str:
        return f"CAST({self.literal(value, type_)} AS {type_.name})"


@dataclass(frozen=True)
class Shift:
    spell: Callable[[Value, DataType, str, int], str]
    """The new value, given the old one, its type, the SQL for the step, and the number of copies."""
    distinct: bool = False
    """No two copies share a value, so it keeps a key unique."""


def shifts(
    syntax: ShiftSyntax, types: Sequence[DataType], values: Sequence[str], copies: int, *, unique: bool
) -> Iterator[Shift]:
    """For columns of one family that hold these values, and must all change alike."""
    family = types[0].family
    if family in NUMBERS:
        yield from _numbers(types, values, copies)
    elif family == "text":
        room = min(type_.length or _WIDEST for type_ in types)
        yield from _texts(syntax, values, copies, room)
    elif family == "uuid":
        yield Shift(lambda value, _, step, __: syntax.uuid.format(text=f"concat('{value}', {step})"), distinct=True)
    elif family == "date" and unique:
        yield from (_moment(syntax, sign * _UNIQUE_DATE_STEP * copies, distinct=True) for sign in (1, -1))
    elif family in ("date", "timestamp"):
        for span in _TIME_SPANS:
            yield from (_moment(syntax, sign * span, distinct=family == "timestamp") for sign in (1, -1))


def constant(syntax: ShiftSyntax, filler: Value) -> Shift:
    return Shift(lambda _, type_, __, ___: syntax.literal(filler, type_))


def _numbers(types: Sequence[DataType], values: Sequence[str], most_copies: int) -> Iterator[Shift]:
    """Above all the values or below them, in their order, and packed closer where the type is narrow."""
    ranked = sorted({Decimal(value) for value in values})
    bounds = [type_.bounds or (-_WIDEST, _WIDEST) for type_ in types]

    def beyond(edge: int, sign: int, room: int) -> Shift:
        def spell(value: Value, _: DataType, step: str, copies: int) -> str:
            place = f"({step} - 1) * {len(ranked)} + {ranked.index(Decimal(value or 0))}"
            crowding = math.ceil(copies * len(ranked) / room)
            return f"{edge} + {sign} * (1 + CAST(floor(({place}) / {crowding}) AS bigint))"

        return Shift(spell, distinct=most_copies * len(ranked) <= room)

    top, bottom = math.ceil(ranked[-1]), math.floor(ranked[0])
    if (room := min(high for _, high in bounds) - top) > 0:
        yield beyond(top, 1, room)
    if (room := bottom - max(low for low, _ in bounds)) > 0:
        yield beyond(bottom, -1, room)


def _texts(syntax: ShiftSyntax, values: Sequence[str], copies: int, room: int) -> Iterator[Shift]:
    """A prefix or a suffix keeps a shape that a CHECK may demand. A mere number fits in less room."""
    digits = len(str(copies * len(values)))
    if max(map(len, values)) + digits < room:
        yield Shift(lambda value, type_, step, _: f"concat({step}, 'x', {syntax.literal(value, type_)})", True)
        yield Shift(lambda value, type_, step, _: f"concat({syntax.literal(value, type_)}, 'x', {step})", True)
    if digits < room:
        yield Shift(lambda value, _, step, __: f"concat('z', {step} * {len(values)} + {values.index(value)})", True)


def _moment(syntax: ShiftSyntax, span: int, *, distinct: bool) -> Shift:
    def spell(value: Value, type_: DataType, step: str, copies: int) -> str:
        # An odd number of seconds, so that a copy does not land on another row's round time.
        seconds = f"{step} * {span // copies | (type_.family == 'timestamp')}"
        return syntax.later.format(moment=syntax.typed(value, type_), seconds=seconds)

    return Shift(spell, distinct)
