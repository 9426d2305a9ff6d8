"""Pages repeat and skip rows unless ORDER BY settles the order of all of them."""

import functools
import re
from collections.abc import Iterator
from typing import Final

from harness.analysis.blocks import Block, Statement
from harness.analysis.risks.suspicion import LARGE_PAGE, Catalog, Experiment, Suspicion
from harness.core.text import one_line

KIND: Final = "unstable_paging"

_CUTS = ("limit", "offset", "fetch")
_CURSOR = re.compile(r"(?i)cursor|page|paginat|(?<![a-z])last|\b(?:after|before)\b")


def suspect_paging(statement: Statement, name: str) -> Iterator[Suspicion]:
    for block in statement.blocks:
        if block.sources and (_skips_rows(block) or _follows_a_cursor(block, name)) and not _ends_in_an_id(block):
            head, tail = _on_the_first_page(block)
            yield Suspicion(KIND, head + tail, functools.partial(_design, block, head, tail))


def _skips_rows(block: Block) -> bool:
    limit = block.statement.words(block.clause("limit"))
    offset = block.statement.source(block.clause("offset"))
    return offset not in ("", "0") or (limit[1:2] == [","] and "by" not in limit)


def _follows_a_cursor(block: Block, name: str) -> bool:
    """WHERE key > :cursor ORDER BY key LIMIT n. Only names tell it from "the first few since"."""
    statement, order = block.statement, block.statement.words(block.clause("order"))
    keys = [word for word in order if word not in ("asc", "desc")]
    if not block.clause("limit") or not keys or "," in keys:
        return False
    beyond = [keys[-1], "<" if "desc" in order else ">"]
    bounds = (statement.tokens[i] for i in block.clause("where") if statement.words(range(i - 2, i)) == beyond)
    return any(bound.kind == "parameter" and _CURSOR.search(f"{bound.text} {name}") for bound in bounds)


def _ends_in_an_id(block: Block) -> bool:
    """ClickHouse enforces no key, so an id that was added to break ties has to be taken on trust."""
    order = block.statement.words(block.clause("order"))
    tie_breaking = order[order.index(",") :] if "," in order else []
    own_ids = {"id", "uuid", f"{block.sources[0].table.removesuffix('s')}_id"}
    has_id = not own_ids.isdisjoint(order) or any(word.endswith(("_id", "uuid")) for word in tie_breaking)
    return block.statement.engine == "clickhouse" and has_id


def _on_the_first_page(block: Block) -> tuple[str, str]:
    """The text up to where ORDER BY ends, and the rest, with a page on which two rows are enough to show a tie.

    The whole result shows its order. An inner SELECT shows only which row it keeps.
    """
    statement = block.statement
    outermost = [other for other in statement.blocks if statement.depths[other.start] == 0]
    size = LARGE_PAGE if outermost == [block] and statement.word(0) in ("select", "with") else 1
    cuts = [span for keyword, span in block.clauses if keyword in _CUTS]
    per_group = "".join(f" LIMIT {statement.source(span)}" for span in cuts if "by" in statement.words(span))
    head = statement.text[: statement.tokens[cuts[0].start - 2].end]
    return head, f"{per_group} LIMIT {size}{statement.text[statement.tokens[cuts[-1].stop - 1].end :]}"


def _design(block: Block, head: str, tail: str, catalog: Catalog) -> Experiment | None:
    from harness.evidence.compare.orderings import tie_breakers  # slow to load, and few files get this far

    def is_for_this_block(text: str) -> bool:
        return text.startswith(head) and text.endswith(tail) and catalog.accepts(text)

    versions = tie_breakers(head + tail, block.statement.engine, is_for_this_block)
    order = one_line(block.statement.source(block.clause("order")), 100)
    fault = f"`ORDER BY {order}` leaves ties" if order else "There is no ORDER BY"
    message = f"{fault}, so paging can repeat some rows and skip others. End the ORDER BY with a unique key."
    labels = ("one valid answer", "another")
    return Experiment(versions[0], versions[1], labels, message) if versions else None
