"""Tries an edit that concerns the clock on other days, so that the verdict does not depend on today's date.

`now() - interval '1 month'` and `now() - interval '30 days'` agree throughout May, and differ throughout June.
"""

from dataclasses import replace

from harness.core.comparison import Witness
from harness.core.records import Engine
from harness.evidence.compare.queries import QuerySource
from harness.evidence.compare.query_diff import QueryDiff
from harness.sql.edits import Edit, edited
from harness.sql.files import SqlFile
from harness.sql.tokens import tokenize

MOMENTS = ("2024-03-31 23:30:00", "2025-01-01 00:30:00")
"""Late on a Sunday that ends a month after a leap day, and early on a Wednesday that starts a year."""

_TIMESTAMP = "CAST('{moment}' AS timestamptz)"
_READINGS: dict[Engine, dict[str, str]] = {
    "postgresql": {
        **dict.fromkeys(("now", "current_timestamp", "transaction_timestamp", "statement_timestamp"), _TIMESTAMP),
        "localtimestamp": "CAST('{moment}' AS timestamp)",
        "current_date": "CAST('{day}' AS date)",
    },
    "clickhouse": {
        **dict.fromkeys(("now", "current_timestamp"), "toDateTime('{moment}')"),
        **dict.fromkeys(("today", "current_date"), "toDate('{day}')"),
        "now64": "toDateTime64('{moment}', 3)",
        "yesterday": "(toDate('{day}') - 1)",
    },
}
_KEYWORDS = ("current_date", "current_timestamp", "localtimestamp")


def concerns_the_clock(edit: QueryDiff, engine: Engine) -> bool:
    """A column's default would still read the real clock, so a statement that may use one is left alone."""
    may_use_defaults = any(name in ("insert", "default") for phrase in edit.all_phrases for name in phrase.names)
    return not may_use_defaults and any(name in _READINGS[engine] for phrase in edit.phrases for name in phrase.names)


def at_moment(query: QuerySource, engine: Engine, moment: str) -> QuerySource:
    """The query with a constant for each plain reading of the clock."""
    tokens, edits = tokenize(query.file.text, engine), []
    for index, token in enumerate(tokens):
        if reading := _READINGS[engine].get(token.syntax):
            following = [later.syntax for later in tokens[index + 1 : index + 3]]
            constant = reading.format(moment=moment, day=moment[:10])
            if following == ["(", ")"]:
                edits.append(Edit(token.start, tokens[index + 2].end, constant))
            elif token.syntax in _KEYWORDS and following[:1] != ["("]:
                edits.append(Edit(token.start, token.end, constant))
    return replace(query, file=SqlFile(query.file.name, edited(query.file.text, edits)))


def dated(witness: Witness, moment: str) -> Witness:
    """It shows only while the clock reads that moment, so it names it like a parameter."""
    parameters = {**witness.parameters, "now()": f"'{moment}'"}
    return witness.model_copy(update={"parameters": parameters, "sql": f"-- now() = '{moment}'\n{witness.sql}"})
