"""Rewrites ClickHouse statements that were written for a cluster, so that they run in one database on one node."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from harness.sql.edits import Edit, edited
from harness.sql.lexer import Lexeme, tokens

_BUILT_IN_DATABASES = {"system", "information_schema", "INFORMATION_SCHEMA"}
_DEFINITIONS = {"CREATE", "ATTACH", "REPLACE"}
_ONLY_NAMES = {"RENAME", "EXCHANGE", "DROP", "TRUNCATE", "DETACH", "UNDROP"}
_BEFORE_A_TABLE = {"TABLE", "VIEW", "DICTIONARY", "EXISTS", "INTO", "TO"}
_REPLICATED = re.compile(r"(?:Replicated|Shared)(\w*MergeTree)")
_QUEUES = {"Kafka", "RabbitMQ", "NATS", "S3Queue", "AzureQueue", "FileLog"}
_SELF_CONTAINED = re.compile(r"\w*MergeTree|(?:Tiny|Stripe)?Log|Memory|Null|Set|Join|EmbeddedRocksDB|Merge|Dictionary")


def code_tokens(statement: str) -> list[Lexeme]:
    return [token for token in tokens(statement, "clickhouse") if token.kind != "comment"]


def unquoted(token: Lexeme) -> str:
    return token.text[1:-1] if token.kind in ("name", "string") else token.text


def on_one_node(statement: str) -> str:
    """Without ON CLUSTER, and with each replicated or distributed engine as its local equal."""
    if not re.search(r"(?i)\bCLUSTER\b|Replicated|Shared|Distributed|storage_policy", statement):
        return statement
    code = code_tokens(statement)
    words = _words(code)
    if words[0] in ("SELECT", "WITH", "INSERT"):
        return statement
    edits = []
    for at in range(len(code) - 2):
        if words[at : at + 2] == ["ON", "CLUSTER"] and words[at + 2] not in ("=", "."):
            last = words.index("}", at) if words[at + 2] == "{" and "}" in words[at:] else at + 2
            edits.append(Edit(code[at].start, code[last].end))
        elif words[at : at + 2] == ["STORAGE_POLICY", "="]:
            edits.append(Edit(code[at + 2].start, code[at + 2].end, "'default'"))
    if engine := _engine(statement, code):
        edits.append(Edit(engine.start, engine.end, _local_engine(engine)))
    return edited(statement, edits)


def self_contained(statement: str) -> str:
    """With an empty stand-in for an engine that would read from, or write to, another system."""
    engine = _engine(statement, code_tokens(statement))
    if not engine or _SELF_CONTAINED.fullmatch(engine.name) or engine.name == "Buffer":
        return statement
    return f"{statement[: engine.start]}{'Null' if engine.name in _QUEUES else 'Memory'}"


@dataclass(frozen=True)
class _Engine:
    name: str
    arguments: list[str]
    start: int
    end: int


def _engine(statement: str, code: Sequence[Lexeme]) -> _Engine | None:
    words, depths = _words(code), _depths(code)
    if not words or words[0] not in _DEFINITIONS:
        return None
    clauses = (at for at, word in enumerate(words[:-1]) if word in ("ENGINE", "SELECT") and not depths[at])
    at = next((at for at in clauses if words[at - 1] not in (".", "TABLE", "EXISTS")), None)
    if at is None or words[at] == "SELECT":
        return None
    at = min(at + (2 if words[at + 1] == "=" else 1), len(code) - 1)
    name, arguments, end = code[at], [], code[at].end
    if words[at + 1 : at + 2] == ["("]:
        start = code[at + 1].end
        for token, depth in zip(code[at + 2 :], depths[at + 2 :], strict=True):
            if (token.text, depth) in ((",", 1), (")", 0)):
                arguments.append(statement[start : token.start].strip())
                start = end = token.end
            if not depth:
                break
    return _Engine(name.text, [argument for argument in arguments if argument], name.start, end)


def _local_engine(engine: _Engine) -> str:
    name, arguments = engine.name, engine.arguments
    if replicated := _REPLICATED.fullmatch(name):
        has_keeper_path = arguments and arguments[0].startswith("'")
        name, arguments = replicated[1], arguments[2:] if has_keeper_path else arguments
    elif name in ("Replicated", "Shared"):
        name, arguments = "Atomic", []
    elif name == "Distributed" and len(arguments) >= 3:
        # A buffer of no size passes every read and write on to its table.
        name, arguments = "Buffer", [*arguments[1:3], "1", *"000000"]
    return f"{name}({', '.join(arguments)})" if arguments else name


@dataclass
class Relocation:
    """Moves the tables of every database that a schema names into one database."""

    database: str
    tables: set[tuple[str, str]] = field(default_factory=set)
    """The database and name of each table that the schema qualifies."""

    def learn(self, statement: str) -> None:
        code = code_tokens(statement)
        self.tables.update((unquoted(code[at]), unquoted(code[at + 2])) for at in _qualified_tables(code))

    def apply(self, statement: str) -> str:
        """The statement as it must be sent. Queries on the schema need this too."""
        code = code_tokens(statement)
        words, tables = _words(code), set(_qualified_tables(code))
        edits = []
        for at, token in enumerate(code):
            dotted = words[at + 1 : at + 2] == ["."] and at + 2 < len(code) and words[at - 1] != "."
            known = dotted and (unquoted(token), unquoted(code[at + 2])) in self.tables
            if at in tables or known:
                edits.append(Edit(token.start, token.end, self.database))
            elif token.kind == "string" and words[at - 1] == "(" and tuple(unquoted(token).split(".")) in self.tables:
                edits.append(Edit(token.start, token.end, f"'{self.database}.{unquoted(token).split('.')[1]}'"))
            elif token.kind == "string" and words[0] in _DEFINITIONS and words[at - 1] == "DB":
                edits.append(Edit(token.start, token.end, f"'{self.database}'"))
        statement = edited(statement, edits)
        engine = _engine(statement, code_tokens(statement))
        if engine and engine.name in ("Buffer", "Merge") and len(engine.arguments) > 1:
            arguments = ", ".join([f"'{self.database}'", *engine.arguments[1:]])
            return edited(statement, [Edit(engine.start, engine.end, f"{engine.name}({arguments})")])
        return statement


def _qualified_tables(code: Sequence[Lexeme]) -> Iterator[int]:
    """The position of the database in each `database.table` that stands where only a table can."""
    words, depths = _words(code), _depths(code)
    selecting = {0: words[:1] == ["DELETE"]}
    for at in range(len(code) - 2):
        if words[at] == "(":
            selecting[depths[at] + 1] = False
        elif words[at] == "SELECT":
            selecting[depths[at]] = True
        if not at or words[at + 1] != "." or code[at].kind == "symbol" or unquoted(code[at]) in _BUILT_IN_DATABASES:
            continue
        before, earlier = words[at - 1], words[max(0, at - 8) : at - 1]
        if before in ("FROM", "JOIN"):
            is_table = selecting.get(depths[at], False) and earlier[-1:] not in (["ARRAY"], ["DISTINCT"])
        elif before in ("AS", "ON"):
            is_table = words[0] in (*_DEFINITIONS, "DROP") and not depths[at] and not selecting[0]
        else:
            is_table = words[0] in _ONLY_NAMES or words[:at] == ["UPDATE"]
            is_table = is_table or (before in _BEFORE_A_TABLE and "COLUMN" not in earlier)
        if is_table:
            yield at


def _words(code: Iterable[Lexeme]) -> list[str]:
    return [token.text.upper() for token in code]


def _depths(code: Iterable[Lexeme]) -> list[int]:
    """How many parentheses enclose each token. A parenthesis counts as outside its own pair."""
    depths, depth = [], 0
    for token in code:
        depth -= token.text == ")"
        depths.append(depth)
        depth += token.text == "("
    return depths
