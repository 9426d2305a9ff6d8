"""The tables that SQL defines, reads and writes."""

import re
from collections.abc import Iterator

from harness.index.terms import terms_of
from harness.languages.facts import Facts, Symbol, Use
from harness.languages.sql_texts import looks_like_sql, sql_texts
from harness.sql.statement import Sql

_DEFINITION = re.compile(
    r"""(?ix) \s* (?:CREATE|ALTER) \s+ (?:\w+\s+){0,3}? (?P<what>TABLE|VIEW|DICTIONARY|FUNCTION|PROCEDURE|TYPE) \s+
    (?:IF\s+(?:NOT\s+)?EXISTS\s+)? (?:ONLY\s+)? (?:[\w"`]+\.)? ["`]? (?P<name>\w+)\b(?!\{)"""
)
_RELATIONS = ("table", "view", "dictionary")
# In Sql.shape: a name that WITH gives, a function, a variable, and what follows a FROM or JOIN of another meaning.
_NOT_A_TABLE = (
    r"\b(\w+) (?:\( [^()]*\) )?as (?:(?:not )?materialized )?\(",
    r"(?:from|join) (\w+) \(",
    r"(?<!insert )(?<!merge )into (\w+)",
    r"(?:extract|substring|trim|overlay) \( [^()]*from (\w+)",
    r"array join (\w+)",
    r"update (on|of|or|cascade|restrict|no)\b",
)


def script_facts(source: str) -> Facts:
    facts = Facts(terms_of(source))
    for found in sql_texts(".sql", source):
        defined = _DEFINITION.match(found.text)
        if name := found.name or (defined and defined["name"]):
            facts.symbols.append(Symbol(name, found.line, found.line + found.text.count("\n")))
        facts.sql_uses.extend(table_uses(found.text, found.line))
    return facts


def table_uses(text: str, line: int) -> Iterator[Use]:
    sql = Sql(text.replace("`", '"'))
    if (defined := _DEFINITION.match(text)) and defined["what"].lower() in _RELATIONS:
        yield Use(defined["name"].lower(), "defines", line)
    others = {name for pattern in _NOT_A_TABLE for name in re.findall(pattern, sql.shape)}
    for table in sorted(sql.tables - others):
        if not re.search(rf"{re.escape(table)}\{{", text, re.IGNORECASE):  # code completes that name
            yield Use(table, "writes" if table in sql.written_tables else "reads", line)
    for token in sql.tokens:
        # A function's body.
        if token.kind == "string" and text[token.start] == "$" and looks_like_sql(token.text):
            yield from table_uses(token.text, line + text.count("\n", 0, token.start))
