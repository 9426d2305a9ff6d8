"""Tries an edit that concerns the clock on other days, so that the verdict does not depend on today's date.

`now() - interval '1 month'` and `now() - interval '30 days'` agree throughout May, and differ throughout June.
"""

import re

from sqlglot import exp

from harness.core.comparison import Witness
from harness.core.records import Engine
from harness.dialects.registry import dialect_of
from harness.evidence.compare.queries import QuerySource
from harness.evidence.compare.query_diff import QueryDiff
from harness.sql.edits import Edit, edited
from harness.sql.parse import Parsed, parse
from harness.sql.scopes import span
from harness.sql.script import split_statements

MOMENTS = ("2024-03-31 23:30:00", "2025-01-01 00:30:00", "2023-03-01 12:00:00")
"""Late on a Sunday that ends a month after a leap day, early on a Wednesday that starts a year, and after 28 days
of February. The first two both come 31 days after the month before."""


def concerns_the_clock(edit: QueryDiff, engine: Engine) -> bool:
    """A column's default would still read the real clock, so a statement that may use one is left alone."""
    may_use_defaults = any(name in ("insert", "default") for phrase in edit.all_phrases for name in phrase.names)
    readings = dialect_of(engine).clock_readings
    return not may_use_defaults and any(name in readings for phrase in edit.phrases for name in phrase.names)


def at_moment(query: QuerySource, engine: Engine, moment: str) -> QuerySource:
    """The query with a constant for each plain reading of the clock."""
    readings, texts = dialect_of(engine).clock_readings, []
    for text in (each.text for each in split_statements(query.file.text, engine) if not each.is_psql_command):
        statement = parse(text, engine)
        calls = statement.tree.find_all(exp.Func) if isinstance(statement, Parsed) else ()
        names = {span(call): re.sub(r"[\s()]", "", text[slice(*span(call))]).lower() for call in calls}
        edits = [
            Edit(*at, readings[name].format(moment=moment, day=moment[:10]))
            for at, name in names.items()
            if name in readings
        ]
        texts.append(edited(text, edits))
    return query.with_text(";\n".join(texts))


def dated(witness: Witness, moment: str) -> Witness:
    """It shows only while the clock reads that moment, so it names it like a parameter."""
    parameters = {**witness.parameters, "now()": f"'{moment}'"}
    return witness.model_copy(update={"parameters": parameters, "sql": f"-- now() = '{moment}'\n{witness.sql}"})
