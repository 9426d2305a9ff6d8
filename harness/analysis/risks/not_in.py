"""NOT IN is never true once its subquery returns a NULL."""

from collections.abc import Iterator
from typing import Final

from harness.analysis.blocks import Statement
from harness.analysis.risks.suspicion import Experiment, Suspicion
from harness.core.text import one_line
from harness.sql.lexer import Edit, edited

KIND: Final = "not_in_null"


def suspect_not_in(statement: Statement) -> Iterator[Suspicion]:
    if statement.engine == "clickhouse":  # It leaves NULL out of the set.
        return
    for index in range(len(statement.tokens)):
        *operator, opening, verb = statement.words(range(index, index + 4))
        if operator in (["not", "in"], ["<>", "all"], ["!=", "all"]) and opening == "(" and verb in ("select", "with"):
            yield _suspicion(statement, statement.enclosed(index + 2))


def _suspicion(statement: Statement, span: range) -> Suspicion:
    subquery = statement.source(span)
    without_nulls = f"SELECT * FROM ({subquery}) AS listed WHERE listed IS NOT NULL"
    edit = Edit(statement.tokens[span[0]].start, statement.tokens[span[-1]].end, without_nulls)
    message = (
        f"`{one_line(subquery, 100)}` can return NULL, and then NOT IN is true for no row at all. "
        "Use NOT EXISTS, or leave the NULLs out."
    )
    experiment = Experiment(statement.text, edited(statement.text, [edit]), ("as written", "without the NULL"), message)
    return Suspicion(KIND, statement.text, lambda _: experiment)
