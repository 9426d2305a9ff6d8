"""The two queries: their statements, and the places where bind values go."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from harness.core.errors import QuerywrightError
from harness.core.records import Engine
from harness.dialects.errors import SqlError
from harness.evidence.deadline import DEFAULT_SECONDS
from harness.sql.edits import Edit, edited
from harness.sql.files import SqlFile
from harness.sql.script import Statement, split_statements
from harness.sql.tokens import Token, identifiers, tokenize

MOST_RESULT_ROWS = 20_000
MOST_QUERY_CHARACTERS = 200_000

BindValue = str | int | float | bool | None
"""A text is read as the server would read a bind value in text form."""

_WRITES = frozenset({"insert", "update", "delete", "merge", "truncate", "call"})
_VERBS = {
    "postgresql": ("select", "with", "values", "table", "(", "insert", "update", "delete", "merge", "truncate", "call"),
    "clickhouse": ("select", "with", "from", "(", "insert", "update", "delete", "alter"),
}


@dataclass(frozen=True)
class QuerySource:
    file: SqlFile
    values: Sequence[BindValue] | Mapping[str, BindValue] | None = None
    """Bind values that were captured with it. Without them, values are generated, the same for both queries."""
    sent: Sequence[str] = ()
    """The statement as callers were seen to send it, with their values in place."""

    def with_text(self, text: str) -> "QuerySource":
        return replace(self, file=SqlFile(self.file.name, text))


@dataclass(frozen=True)
class CompareOptions:
    seed: int = 0
    seconds: float = DEFAULT_SECONDS
    """A deadline, which can only leave the comparison incomplete."""
    one_witness: bool = False
    """Stop at the first difference that is no error, without a look for other shapes of data."""


@dataclass(frozen=True)
class QueryScript:
    """One side's statements. Every placeholder has become `:name`, where the name of `$2` or a second `%s` is `_2`."""

    file: str
    engine: Engine
    statements: tuple[Statement, ...]
    labels: Mapping[str, str]
    """Each parameter as the user would name it, in order of appearance."""
    declared_types: Mapping[str, str]
    sent: Sequence[str] = ()

    @property
    def texts(self) -> list[str]:
        return [statement.text for statement in self.statements]

    def bound(self, values: Mapping[str, str]) -> "QueryScript":
        statements = (replace(s, text=bind(s.text, self.engine, values.__getitem__)) for s in self.statements)
        return replace(self, statements=tuple(statements), labels={})


def bind(text: str, engine: Engine, sql_for: Callable[[str], str]) -> str:
    places = (token for token in tokenize(text, engine) if token.kind == "parameter")
    return edited(text, [Edit(token.start, token.end, sql_for(token.text[1:])) for token in places])


def read_scripts(
    before: QuerySource, after: QuerySource, engine: Engine, spell: Callable[[BindValue, str | None], str]
) -> tuple[QueryScript, QueryScript]:
    """`spell` gives the SQL for a captured value, with the type that its placeholder declares."""
    first, second = (_with_values(_read(query.file, engine), query, spell) for query in (before, after))
    if len(first.labels) == len(second.labels) and first.labels.keys().isdisjoint(second.labels):
        # The style of placeholder changed, so only their order can pair them.
        names = dict(zip(_in_order(second), _in_order(first), strict=True))
        types = {names[name]: type_ for name, type_ in second.declared_types.items()}
        renamed = second.bound({old: f":{new}" for old, new in names.items()})
        second = replace(renamed, labels=first.labels, declared_types=types)
    return replace(first, sent=before.sent), replace(second, sent=after.sent)


def _in_order(script: QueryScript) -> list[str]:
    return sorted(script.labels, key=lambda name: int(name[1:]) if name[1:].isdigit() and name[0] == "_" else 0)


def _read(file: SqlFile, engine: Engine) -> QueryScript:
    if len(file.text) > MOST_QUERY_CHARACTERS:
        raise QuerywrightError(f"{file.name} is longer than the limit of {MOST_QUERY_CHARACTERS:,} characters a query.")
    statements = [statement for statement in split_statements(file.text, engine) if not statement.is_psql_command]
    if len(statements) > 2 and statements[0].outline(1) in ("BEGIN", "START") and statements[-1].outline(1) == "COMMIT":
        statements = statements[1:-1]
    if not statements:
        raise QuerywrightError(f"{file.name} holds no statement. Put the query in it.")
    if len(statements) > 1 and _WRITES.isdisjoint(identifiers(file.text, engine)):
        raise SqlError(file.name, statements[1].line, "this is a second query, and compare takes one a file")
    labels: dict[str, str] = {}
    types: dict[str, str] = {}
    positions = itertools.count(1)
    for index, statement in enumerate(statements):
        tokens = tokenize(statement.text, engine)
        if tokens[0].syntax not in _VERBS[engine]:
            cause = f"compare takes queries and statements that write rows, not {statement.outline(1)}"
            raise SqlError(file.name, statement.line, cause)
        edits = []
        for previous, token in itertools.pairwise(tokens):
            if token.kind == "parameter":
                name, label = _name(token, positions.__next__)
                labels[name] = label
                if token.text[0] == "{":
                    types[name] = token.text[1:-1].partition(":")[2].strip()
                edits.append(_placeholder(previous, token, name, engine))
        text = edited(statement.text, edits)
        escapes_percent = any(token.kind == "parameter" and token.text[0] == "%" for token in tokens)
        statements[index] = replace(statement, text=text.replace("%%", "%") if escapes_percent else text)
    return QueryScript(file.name, engine, tuple(statements), labels, types)


def _name(token: Token, next_position: Callable[[], int]) -> tuple[str, str]:
    if token.text == "%s" or token.text[0] == "$":
        position = next_position() if token.text == "%s" else int(token.text[1:])
        return f"_{position}", f"${position}"
    name = token.text[2:-2] if token.text[0] == "%" else token.text[1:].partition(":")[0].strip(" '")
    return name, name


def _placeholder(previous: Token, token: Token, name: str, engine: Engine) -> Edit:
    """Drivers that bind on the client allow two forms that the server does not."""
    if engine == "postgresql" and previous.syntax == "interval":
        return Edit(previous.start, token.end, f"CAST(:{name} AS interval)")
    if previous.syntax == "in" and token.text[0] != "{":
        return Edit(token.start, token.end, f" (:{name})")
    return Edit(token.start, token.end, f" :{name}")


def _with_values(script: QueryScript, query: QuerySource, spell: Callable[[BindValue, str | None], str]) -> QueryScript:
    if query.values is None:
        return script
    values = query.values
    given = values if isinstance(values, Mapping) else {f"_{index + 1}": value for index, value in enumerate(values)}
    if missing := [label for name, label in script.labels.items() if name not in given]:
        raise SqlError(script.file, script.statements[0].line, f"no bind value was given for {', '.join(missing)}")
    return script.bound({name: spell(given[name], script.declared_types.get(name)) for name in script.labels})
