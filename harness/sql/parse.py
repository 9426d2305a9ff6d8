"""`parse` says what a statement reads and writes and how it is built, or else that it cannot be read.

Test suites send the same statement thousands of times with other values. So the values are taken out first, and what is
left is parsed once. A statement's own syntax tree is built only when somebody asks for it.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, get_args

from harness.core.engines import Engine
from harness.core.text import one_line
from harness.sql.definitions import DefinedObject, defined_object
from harness.sql.edits import Edit, edited
from harness.sql.tokens import Placeholder, Token, placeholders, tokenize

if TYPE_CHECKING:
    from sqlglot import exp

    from harness.sql.scopes import Scope

MOST_CHARACTERS = 1_000_000
MOST_TOKENS = 30_000
"""A list of values counts as three of them."""
DEEPEST = 24
VALUE = "?"

QUERY_KINDS = ("select", "insert", "update", "delete", "merge")
_PARSED_VERBS = frozenset({*QUERY_KINDS, "with", "values", "table", "from", "(", "truncate"})
_OTHER_VERBS = frozenset(
    """abort alter analyse analyze attach begin call check checkpoint close cluster comment commit copy create
    deallocate declare desc describe detach discard do drop end exchange execute exists explain fetch grant import kill
    listen load lock move notify optimize prepare reassign refresh reindex release rename reset revoke rollback
    savepoint security set show start system undrop unlisten use vacuum""".split()
)
_CATALOG_SCHEMAS = frozenset({"pg_catalog", "information_schema", "system"})
_STAND_INS = {"string": "'1'", "parameter": "$1"}
TEMPLATE_TAG = re.compile(r"\{[{%#](?:.{0,300}?[}%#]\})?", re.DOTALL)
_NUMBERED = re.compile(r"[0-9a-f-]{8,}|\d{4,}\w*")
_LIST_OF_VALUES = re.compile(r"(\?(?: :: \w+)?)(?: , \1)+")
_LIST_OF_ROWS = re.compile(r"(\( [^()]* \))(?: , \1)+")
_LONG_LIST = re.compile(r"(?<![\w$.'])((?:0|'1'|\$1)(?:::\w+)?|\([^()]*\))(?:, ?\1(?![\w.:])){3,}")


@dataclass(frozen=True)
class Sql:
    """One statement. It is `Parsed` or `Unparsed`, and an unparsed one has no kind and no tables."""

    text: str
    dialect: Engine
    kind: str = ""
    """One of `QUERY_KINDS`. For any other statement its first word, such as `create`, `truncate` or `begin`."""
    reads: frozenset[str] = frozenset()
    """The tables in its FROM, JOIN and USING clauses, in lower case and without their schemas."""
    writes: frozenset[str] = frozenset()
    """The tables whose rows it writes, also inside WITH."""
    row_functions: frozenset[str] = frozenset()
    """The functions that stand in a table's place."""
    schemas: frozenset[str] = frozenset()
    """Those that it names for its tables."""
    locks: frozenset[str] = frozenset()
    """How it locks the rows that it reads: `for update`, `for key share`, `skip locked`, `nowait` and so on."""

    @property
    def tables(self) -> frozenset[str]:
        return self.reads | self.writes

    @property
    def relations(self) -> frozenset[str]:
        return self.tables | self.row_functions

    @property
    def is_read(self) -> bool:
        return self.kind == "select" and not self.writes

    @functools.cached_property
    def is_query(self) -> bool:
        """Whether it reads or writes rows other than those of the server's catalog."""
        in_catalog = self.schemas & _CATALOG_SCHEMAS or any(name.startswith("pg_") for name in self.relations)
        return self.kind in QUERY_KINDS and bool(self.relations) and not in_catalog

    @property
    def is_unread_query(self) -> bool:
        """Whether it starts like a query, and could not be parsed."""
        return not self.kind and bool(self.tokens) and self.tokens[0].syntax in _PARSED_VERBS

    @functools.cached_property
    def tokens(self) -> list[Token]:
        return tokenize(self.text, self.dialect)

    @functools.cached_property
    def words(self) -> list[str]:
        """One for each token, with `VALUE` for a literal or a placeholder."""
        earlier = ["", *(token.syntax for token in self.tokens)]
        return [VALUE if _is_value(t, before) else t.text for t, before in zip(self.tokens, earlier, strict=False)]

    @functools.cached_property
    def shape(self) -> str:
        """Equal for statements that differ only in their values, or in how many they list."""
        return _LIST_OF_ROWS.sub(r"\1", _LIST_OF_VALUES.sub(r"\1", " ".join(self.words).removesuffix(" ;")))

    @functools.cached_property
    def pattern(self) -> str:
        """Its shape, without the numbers that tests and drivers put into names. It is the same on every run."""
        return _NUMBERED.sub("#", self.shape)

    @property
    def without_values(self) -> str:
        return edited(self.text, [Edit(t.start, t.end, VALUE) for t in self.values])

    @property
    def values(self) -> list[Token]:
        return [token for token, word in zip(self.tokens, self.words, strict=True) if word == VALUE]

    @functools.cached_property
    def parameters(self) -> list[Placeholder]:
        return placeholders(self.tokens)

    @functools.cached_property
    def definition(self) -> DefinedObject | None:
        """What it creates, alters or drops."""
        return defined_object(self.tokens)

    @functools.cached_property
    def generic(self) -> "Sql":
        """The same tokens with stand-ins for the values. Statements that differ only in those share its tree."""
        return parse(_without_values(self.text, self.tokens), self.dialect)

    def edited(self, *edits: Edit) -> "Sql":
        return parse(edited(self.text, edits), self.dialect)


@dataclass(frozen=True)
class Unparsed(Sql):
    reason: str = ""
    """Follows "because", as in "it is nested too deeply"."""


@dataclass(frozen=True)
class Parsed(Sql):
    @functools.cached_property
    def tree(self) -> "exp.Expr":
        """sqlglot's, of a query or a write. It is shared, so leave it unchanged. Any other statement's is empty."""
        from sqlglot import exp

        from harness.sql.grammar import syntax_tree

        return syntax_tree(self.text, self.dialect) if self.kind in QUERY_KINDS else exp.Command()

    @functools.cached_property
    def scopes(self) -> "list[Scope]":
        from harness.sql.scopes import scopes_of

        return scopes_of(self.tree)

    @property
    def upsert(self) -> "exp.OnConflict | None":
        """Its ON CONFLICT clause, with any assignments in `expressions`."""
        from sqlglot import exp

        return self.tree.find(exp.OnConflict)

    def source(self, *nodes: "exp.Expr") -> str:
        """The text from the first of the nodes to the last, as it was typed."""
        from harness.sql.scopes import span

        return self.text[slice(*span(*nodes))]


@functools.lru_cache(maxsize=512)
def parse(text: str, dialect: Engine = "postgresql") -> Parsed | Unparsed:
    """`text` is one statement."""
    if len(text) > MOST_CHARACTERS:
        return Unparsed(text, dialect, reason=f"it is longer than the limit of {MOST_CHARACTERS:,} characters")
    tokens = tokenize(text, dialect)
    statement = replace(_read(text, dialect, tokens), text=text)
    vars(statement)["tokens"] = tokens
    return statement


def parse_any(text: str) -> Parsed | Unparsed:
    """For a statement in a file, whose database is not known: in the first dialect that reads it."""
    readings = (parse(text, dialect) for dialect in get_args(Engine))
    return next((each for each in readings if isinstance(each, Parsed)), parse(text))


def with_values(text: str, dialect: Engine, values: Mapping[str, str]) -> Parsed | Unparsed:
    """With each placeholder replaced by the SQL that `values` has for its name."""
    edits = [
        Edit(place.start, place.end, f"CAST({value} AS {place.declared_type})" if place.declared_type else value)
        for place in placeholders(tokenize(text, dialect) if values else ())
        if (value := values.get(place.name)) and place.text[0] in "${"
    ]
    return parse(edited(text, edits), dialect)


def _read(text: str, dialect: Engine, tokens: list[Token]) -> Parsed | Unparsed:
    tags = (TEMPLATE_TAG.match(text, token.start) for token in tokens if token.syntax == "{")
    if tag := next(filter(None, tags), None):
        return Unparsed(text, dialect, reason=f"it holds the template tag `{one_line(tag[0], 60)}`")
    verb = tokens[0].syntax if tokens else ""
    if "`" in text and any(token.syntax == "`" for token in tokens):
        return Unparsed(text, dialect, reason="it quotes a name with backticks")
    if verb in _PARSED_VERBS:
        return _read_query(_LONG_LIST.sub(r"\1, \1, \1", _without_values(text, tokens)), dialect)
    if verb not in _OTHER_VERBS:
        return Unparsed(text, dialect, reason="it does not start like a statement")
    if (definition := defined_object(tokens)) and definition.query_span:
        query = parse(text[slice(*definition.query_span)], dialect)
        return query if isinstance(query, Unparsed) else replace(query, kind=verb)
    return Parsed(text, dialect, verb)


def _without_values(text: str, tokens: Sequence[Token]) -> str:
    """Still SQL, with one value standing for all of its kind."""
    parts, end = [], 0
    for token in tokens:
        typed = _STAND_INS.get(token.kind) or text[token.start : token.end]
        parts.append(" " * (token.start > end) + ("0" if token.kind == "number" and typed[0] != "." else typed))
        end = token.end
    return "".join(parts)


@functools.lru_cache(maxsize=4096)
def _read_query(text: str, dialect: Engine) -> Parsed | Unparsed:
    from sqlglot import exp

    from harness.sql.grammar import GrammarError, syntax_tree
    from harness.sql.scopes import is_written, table_name

    words = [token.syntax for token in tokenize(text, dialect)]
    if len(words) > MOST_TOKENS:
        return Unparsed(text, dialect, reason=f"it is longer than the limit of {MOST_TOKENS:,} tokens")
    if max(itertools.accumulate((w in ("(", "[")) - (w in (")", "]")) for w in words)) > DEEPEST:
        return Unparsed(text, dialect, reason=f"it is nested more deeply than the limit of {DEEPEST} levels")
    try:
        tree = syntax_tree(text, dialect)
    except GrammarError as error:
        return Unparsed(text, dialect, reason=str(error))
    kind = "select" if isinstance(tree, (exp.Query, exp.Values)) else tree.key.removesuffix("table")
    lacks_a_part = (kind in ("update", "delete") and not tree.this) or (kind == "update" and not tree.expressions)
    if lacks_a_part or kind not in (*QUERY_KINDS, "truncate"):
        return Unparsed(text, dialect, reason="its syntax is not understood")
    # sqlglot also has tables in FOR UPDATE OF, where they are aliases, and in ARRAY JOIN, where they are columns.
    found = (table for table in tree.find_all(exp.Table) if not isinstance(table.parent, exp.Lock))
    tables = [table for table in found if getattr(table.parent, "kind", "") != "ARRAY"]
    return Parsed(
        text,
        dialect,
        kind,
        reads=frozenset(table_name(table) for table in tables if not is_written(table)) - {""},
        writes=frozenset(table_name(table) for table in tables if is_written(table)) - {""},
        row_functions=frozenset(table.this.name.lower() for table in tables if isinstance(table.this, exp.Func)),
        schemas=frozenset(table.db.lower() for table in tables if table.db),
        locks=frozenset(words for lock in tree.find_all(exp.Lock) for words in _lock_words(lock)),
    )


def _lock_words(lock: "exp.Lock") -> Iterator[str]:
    strengths = ("share", "key share", "update", "no key update")
    yield f"for {strengths[2 * bool(lock.args.get('update')) + bool(lock.args.get('key'))]}"
    if lock.args.get("wait") is not None:
        yield "nowait" if lock.args["wait"] else "skip locked"


def _is_value(token: Token, before: str) -> bool:
    is_keyword_value = token.syntax in ("null", "true", "false") and before not in ("is", "not")
    return token.kind in ("string", "number", "parameter") or is_keyword_value
