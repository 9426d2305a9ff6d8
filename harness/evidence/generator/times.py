"""Dates and times worth trying: beside the SQL's own, around now, and at midnight, year ends and clock changes."""

import itertools
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from harness.evidence.generator.pools import ColumnHints, Pool, distinct
from harness.evidence.generator.tables import DataType, Expression

_START = datetime(2024, 6, 10, 12)
_EDGES = [
    "2024-06-10 00:00:00", "2024-06-10 23:59:59.999999", "2024-06-11 00:00:00", "2024-06-10 12:00:00.5",
    "2024-06-10 22:30:00", "2024-06-09 23:30:00", "2024-06-11 02:00:00", "2023-06-10 12:00:00", "2024-07-10 12:00:00",
    "2024-01-31 12:00:00", "2024-02-29 12:00:00", "2024-12-31 23:59:59", "2025-01-01 00:00:00", "2023-01-01 00:30:00",
    # Around the changes to and from summer time in America and in Europe, in UTC.
    "2024-03-09 17:00:00", "2024-03-10 07:00:00", "2024-11-03 05:30:00", "2024-11-03 06:30:00", "2024-03-30 12:00:00",
    "2024-03-31 01:00:00", "2024-10-27 00:30:00", "2024-10-27 01:30:00",
]  # fmt: skip
_CALENDAR = re.compile(
    r"^(date|extract|to_char|date_trunc|date_part|datediff|to(date|start|y|mon|day|week|iso|hour)\w*)$"
)
_STEPS = [timedelta(seconds=1), timedelta(hours=3), timedelta(hours=12), timedelta(days=1), timedelta(days=31)]


def moment_pool(type_: DataType, hints: ColumnHints, size: int) -> Pool:
    tick = timedelta(microseconds=10 ** (6 - min(6 if type_.scale is None else type_.scale, 6)))
    exact = _constants(hints)
    steps = [tick, *_STEPS, timedelta(days=1) - tick]
    near = [moment + sign * step for moment in exact for step in steps for sign in (1, -1)]
    # The last instant before a bound is where BETWEEN and a half-open range part ways.
    exact += [moment - tick for moment in exact] if type_.family == "timestamp" else []
    origins = [*exact[:2], _START]
    near += [at + sign * _length(span) for span in hints.spans[:4] for at in origins for sign in (1, -1)]
    near += [_START + timedelta(days=int(text)) for text in hints.numbers if text.isdigit() and int(text) < 1000]
    near += [moment for text in hints.strings for moment in _local_edges(text)]
    plain = [_START + timedelta(days=index) for index in range(size)]
    edges = [datetime.fromisoformat(text) for text in _EDGES]
    near += edges if hints.mention(_CALENDAR) else []
    extremes = [datetime(1970, 1, 1), datetime(2100, 1, 1)]
    pool = Pool(*(distinct(_spell(at, type_) for at in group) for group in (plain, exact, near, edges, extremes)))
    return _around_now(pool, type_, hints) if hints.uses_clock else pool


def _around_now(pool: Pool, type_: DataType, hints: ColumnHints) -> Pool:
    """Relative times stay relative in a witness, so that it still replays next week."""
    now = "current_date" if type_.family == "date" else "now()"
    spans = distinct([*hints.spans, *(f"{text} day" for text in hints.numbers if text.isdigit() and int(text) < 1000)])
    marks = [now, *(f"{now} {sign} interval '{span}'" for span in spans[:5] for sign in "-+")]
    steps = ["1 day"] if type_.family == "date" else ["1 minute", "1 hour", "1 day"]
    near = [f"{mark} {sign} interval '{step}'" for mark in marks for step in steps for sign in "-+"]
    midnights = ["current_date", *(f"current_date - interval '{span}'" for span in spans[:5])]
    plain = [f"{now} - interval '{index + 1} day'" for index in range(len(pool.plain))]
    return Pool(
        [*map(Expression, plain)],
        [*pool.exact, *map(Expression, marks)],
        [*pool.near, *map(Expression, near + midnights)],
        [*pool.edges, *pool.plain[:4]],
        pool.extremes,
    )


def _constants(hints: ColumnHints) -> list[datetime]:
    found = []
    for text in [*hints.strings, *hints.numbers]:
        if match := re.fullmatch(r"((?:19|20)\d\d)-?(\d\d)?", text):
            text = f"{match[1]}-{match[2] or '01'}-01"
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            continue
        if 1000 < moment.year < 9000:
            found.append(moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment)
    return found[:8]


def _local_edges(name: str) -> list[datetime]:
    """If the text names a time zone: half an hour to either side of its midnights and of its clock changes."""
    try:
        zone = ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return []
    marks = [datetime(2024, month, 1, tzinfo=zone).astimezone(UTC) for month in (1, 7)]
    days = (datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=day) for day in range(366))
    for day, following in itertools.pairwise(days):
        if (offset := day.astimezone(zone).utcoffset()) != following.astimezone(zone).utcoffset():
            hours = (day + timedelta(hours=hour) for hour in range(25))
            change = next(hour for hour in hours if hour.astimezone(zone).utcoffset() != offset)
            marks += [change, change - timedelta(hours=12)]
    return [mark.replace(tzinfo=None) + timedelta(minutes=minutes) for mark in marks for minutes in (-30, 30)]


def _length(span: str) -> timedelta:
    amount, unit = span.split()
    seconds = {"second": 1, "minute": 60, "hour": 3600}.get(unit)
    seconds = seconds or 86400 * {"day": 1, "week": 7, "month": 30, "year": 365}[unit]
    return timedelta(seconds=min(int(amount) * seconds, 86400 * 365 * 200))


def _spell(moment: datetime, type_: DataType) -> str:
    if type_.family == "date":
        return moment.date().isoformat()
    whole, _, fraction = moment.isoformat(" ").partition(".")
    return f"{whole}.{fraction[: type_.scale]}".rstrip(".")
