"""The mutants of a file's SQL, and the order in which mutants are tried."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from harness.checks.mutation import sql_faults
from harness.core.text import one_line
from harness.languages.records import INSERTED, Mutant, Replacement, SqlLiteral
from harness.languages.sql_texts import SqlText

_SHOWN_CHARACTERS = 180
# The faults that this product is about come first, and those that any assertion catches come last.
_FAMILIES = (
    *("join", "distinct", "final", "predicate", "boundary", "null", "aggregate", "order", "query"),
    *("condition", "arithmetic", "constant", "result"),
)


def sql_mutants(path: str, source: str, found: SqlText) -> Iterator[Mutant]:
    if isinstance(found, SqlLiteral):
        text, start = found.marked, 0
    else:
        source = source.replace("\r\n", "\n")
        text, start = found.text, source.find(found.text, len("\n".join(source.split("\n")[: found.line - 1])))
    for fault in sql_faults.faults_in(text):
        edit = Replacement(start + fault.edit.start, start + fault.edit.end, fault.edit.text)
        edit = found.rewrite(edit.applied_to(text)) if isinstance(found, SqlLiteral) else edit
        line = min(found.line + text.count("\n", 0, fault.edit.start), found.lines[-1])
        description = one_line(re.sub(INSERTED.format(r"\d+"), "{}", fault.description), _SHOWN_CHARACTERS)
        yield Mutant(path, line, fault.family, description, source, edit, is_sql=True)


def spread(mutants: Iterable[Mutant], most: int) -> list[Mutant]:
    """Always the same choice: one of each family in turn, each from the line that has had the fewest."""
    waiting = sorted(mutants, key=lambda each: (_FAMILIES.index(each.family), each.path, each.edit.start))
    families, lines, chosen = Counter[str](), Counter[tuple[str, int]](), list[Mutant]()
    while waiting and len(chosen) < most:
        chosen.append(best := min(waiting, key=lambda each: (families[each.family], lines[each.path, each.line])))
        waiting.remove(best)
        families[best.family] += 1
        lines[best.path, best.line] += 1
    return chosen
