"""A ReplacingMergeTree keeps every version of a row until its parts happen to merge.

A read is taken as meant if it picks a version itself, as with argMax, LIMIT 1 BY or row_number, or if repeats cannot
matter to it, as with DISTINCT, uniqExact, max or a set for IN.
"""

import functools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Final

from sqlglot import exp

from harness.core.text import listed
from harness.evidence.risks.suspicion import Experiment, SchemaFacts, Suspicion
from harness.sql.edits import Edit, edited
from harness.sql.parse import Parsed
from harness.sql.scopes import RowSource, Scope, span

KIND: Final = "unmerged_rows"

_PICKS_A_VERSION = re.compile(r"arg(?:max|min)\w*|any(?:last)?(?:if)?|row_number|(?:dense_)?rank|(?:first|last)_value")
_COUNTS_EACH_ROW = re.compile(
    r"(?:count(?!distinct)|sum|avg|grouparray|quantile|median|stddev|var(?:pop|samp)|topk)\w*"
)
_IGNORES_REPEATS = re.compile(r"(?:uniq|countdistinct|groupuniq)\w*|(?:min|max)(?:if|ornull)?|count")


def suspect_unmerged(statement: Parsed, replacing: Collection[str]) -> Iterator[Suspicion]:
    """`replacing` holds the tables that some file creates with that engine."""
    sources = [
        source
        for scope in statement.scopes
        for source in scope.sources
        if source.table in replacing and not source.is_final and isinstance(scope.node, exp.Select)
        if not _is_provided_for(statement, scope)
    ]
    if sources:
        yield Suspicion(KIND, statement.text, functools.partial(_design, statement, sources))


def _is_provided_for(statement: Parsed, scope: Scope) -> bool:
    if _picks_a_version(scope):
        return True
    if _counts_each_row(scope):
        # HAVING count() > 1 looks for the repeats.
        having = scope.clause("having")
        return bool(having and re.fullmatch(r"(?i)count\(\*?\) *> *1", statement.source(having.this)))
    user = scope.node.parent
    while isinstance(user, (exp.Subquery, exp.SetOperation)):
        user = user.parent
    is_derived = isinstance(user, (exp.From, exp.Join, exp.CTE))
    readers = [other for other in statement.scopes if is_derived and span(other.node)[1] > span(scope.node)[1]]
    is_a_set = isinstance(user, (exp.In, exp.Exists))
    return is_a_set or _ignores_repeats(scope) or any(_picks_a_version(r) or _ignores_repeats(r) for r in readers)


def _picks_a_version(scope: Scope) -> bool:
    is_one_row = (limit := scope.clause("limit")) and limit.expression == exp.Literal.number(1)
    is_last_row = is_one_row and scope.order and not scope.clause("group")
    return bool(is_last_row or scope.clause("limit_by") or _calls(scope, _PICKS_A_VERSION))


def _counts_each_row(scope: Scope) -> bool:
    return any(not call.find(exp.Distinct) for call in _calls(scope, _COUNTS_EACH_ROW))


def _ignores_repeats(scope: Scope) -> bool:
    only_asks_whether = scope.node.expressions == [exp.Literal.number(1)]
    folds = scope.clause("group") or scope.clause("distinct") or _calls(scope, _IGNORES_REPEATS) or only_asks_whether
    return bool(folds) and not _counts_each_row(scope)


def _calls(scope: Scope, names: re.Pattern[str]) -> list[exp.Func]:
    return [call for call in scope.calls if names.fullmatch(call.name.lower())]


def _design(statement: Parsed, suspects: Sequence[RowSource], catalog: SchemaFacts) -> Experiment | None:
    # A later migration may have changed the engine.
    sources = [s for s in suspects if s.table not in catalog.tables or catalog.tables[s.table].merge_key is not None]
    ends = [source.span[1] for source in sources]
    message = (
        f"Until parts merge, this reads old versions of the rows of {listed(sorted({s.table for s in sources}))} "
        "(ReplacingMergeTree) beside the current ones."
    )
    with_final = edited(statement.text, [Edit(end, end, " FINAL") for end in ends])
    return Experiment(statement.text, with_final, ("as written", "with FINAL"), message) if sources else None
