"""The tables that SQL defines, reads and writes."""

from collections.abc import Iterator

from harness.index.terms import terms_of
from harness.languages.facts import Facts, Symbol, Use
from harness.languages.sql_texts import script_texts
from harness.sql.dbt import with_table_names
from harness.sql.embedded import HOLE, queries_within, with_holes
from harness.sql.parse import parse_any
from harness.sql.script import split_statements

_RELATIONS = ("table", "view", "dictionary")
_SYMBOLS = (*_RELATIONS, "function", "procedure", "type")


def script_facts(source: str) -> Facts:
    facts = Facts(terms_of(source))
    for found in script_texts(source):
        if name := found.name or _defined(found.text, _SYMBOLS):
            facts.symbols.append(Symbol(name, found.line, found.lines[-1]))
        facts.sql_uses.extend(table_uses(found.text, found.line))
    return facts


def table_uses(text: str, line: int) -> Iterator[Use]:
    """A name that code completes is left out."""
    for statement in split_statements(with_holes(with_table_names(text))):
        start = line + statement.line - 1
        if name := _defined(statement.text, _RELATIONS):
            yield Use(name, "defines", start)
        for shift, query in queries_within(statement.text):
            at = start + statement.text.count("\n", 0, max(shift, 0))
            for table in sorted(table for table in query.tables if not HOLE.search(table)):
                yield Use(table, "writes" if table in query.writes else "reads", at)


def _defined(text: str, kinds: tuple[str, ...]) -> str:
    sql = parse_any(text)
    defined = sql.definition if sql.kind != "drop" else None
    return defined.name if defined and defined.kind in kinds and not HOLE.search(defined.name) else ""
