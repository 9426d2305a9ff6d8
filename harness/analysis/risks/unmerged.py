"""A ReplacingMergeTree keeps every version of a row until its parts happen to merge."""

import functools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Final

from harness.analysis.blocks import Block, Source, Statement
from harness.analysis.risks.suspicion import Catalog, Experiment, Suspicion
from harness.core.text import listed
from harness.sql.lexer import Edit, edited

KIND: Final = "unmerged_rows"

_PICKS_A_VERSION = re.compile(r"arg(?:max|min)\w*|any(?:last)?(?:if)?|row_number|(?:dense_)?rank|(?:first|last)_value")
_COUNTS_EACH_ROW = re.compile(
    r"(?:count(?!distinct)|sum|avg|grouparray|quantile|median|stddev|var(?:pop|samp)|topk)\w*"
)
_IGNORES_REPEATS = re.compile(r"(?:uniq|countdistinct|groupuniq)\w*|(?:min|max)(?:if|ornull)?|count")


def suspect_unmerged(statement: Statement, replacing: Collection[str]) -> Iterator[Suspicion]:
    """`replacing` holds the tables that some file creates with that engine."""
    sources = [
        source
        for block in statement.blocks
        for source in block.sources
        if source.table in replacing and statement.word(source.rest.start) != "final" and not _is_provided_for(block)
    ]
    if sources and statement.engine == "clickhouse":
        yield Suspicion(KIND, statement.text, functools.partial(_design, statement, sources))


def _is_provided_for(block: Block) -> bool:
    if _picks_a_version(block):
        return True
    if _counts_each_row(block):
        # HAVING count() > 1 looks for the repeats.
        return re.fullmatch(r"(?i)count\(\*?\) *> *1", block.statement.source(block.clause("having"))) is not None
    statement = block.statement
    is_a_set = statement.word(block.start - 2) in ("in", "exists") and statement.word(block.start - 1) == "("
    is_derived = statement.word(block.start - 2) in ("from", "join", "as")
    readers = [other for other in statement.blocks if is_derived and other.span.stop > block.span.stop]
    return is_a_set or _ignores_repeats(block) or any(_picks_a_version(b) or _ignores_repeats(b) for b in readers)


def _picks_a_version(block: Block) -> bool:
    limits = [span for keyword, span in block.clauses if keyword == "limit"]
    one_row = (
        block.clause("order") and not block.clause("group") and block.statement.source(block.clause("limit")) == "1"
    )
    per_key = any("by" in block.statement.words(span) for span in limits)
    return bool(one_row) or per_key or any(_PICKS_A_VERSION.fullmatch(name) for name, _ in block.calls())


def _counts_each_row(block: Block) -> bool:
    word = block.statement.word
    return any(_COUNTS_EACH_ROW.fullmatch(name) and word(inside.start) != "distinct" for name, inside in block.calls())


def _ignores_repeats(block: Block) -> bool:
    statement = block.statement
    is_grouped = block.clause("group") or any(_IGNORES_REPEATS.fullmatch(name) for name, _ in block.calls())
    only_asks_whether = statement.source(block.clause("select")) == "1"
    folds = is_grouped or only_asks_whether or statement.word(block.start + 1) == "distinct"
    return bool(folds) and not _counts_each_row(block)


def _design(statement: Statement, suspects: Sequence[Source], catalog: Catalog) -> Experiment | None:
    # A later migration may have changed the engine.
    sources = [s for s in suspects if s.table not in catalog.tables or catalog.tables[s.table].merge_key is not None]
    ends = [statement.tokens[source.span[-1]].end for source in sources]
    message = (
        f"Until parts merge, this reads old versions of the rows of {listed(sorted({s.table for s in sources}))} "
        "(ReplacingMergeTree) beside the current ones. Add FINAL, or pick each key's last version with argMax."
    )
    with_final = edited(statement.text, [Edit(end, end, " FINAL") for end in ends])
    return Experiment(statement.text, with_final, ("as written", "with FINAL"), message) if sources else None
