"""`parse` says what a statement reads and writes and how it is built, or else that it cannot be read.

Test suites send the same statement thousands of times with other values. So the values are taken out first, and what is
left is parsed once. A statement's own syntax tree is built only when somebody asks for it.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness.core.engines import Engine
from harness.core.text import one_line
from harness.sql.definitions import DefinedObject, defined_object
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
_TEMPLATE_TAG = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)
_LIST_OF_VALUES = re.compile(r"(\?(?: :: \w+)?)(?: , \1)+")
_LIST_OF_ROWS = re.compile(r"(\( [^()]* \))(?: , \1)+")
_LONG_LIST = re.compile(r"(?<![\w$.'])((?:0|'1'|\$1)(?:::\w+)?|\([^()]*\))(?:, ?\1(?![\w.:])){3,}")


@dataclass(frozen=True)
class _Text:
    """What is known of any statement, whether or not it can be parsed."""

    text: str
    dialect: Engine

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
    def parameters(self) -> list[Placeholder]:
        return placeholders(self.tokens)

    @functools.cached_property
    def definition(self) -> DefinedObject | None:
        """What it creates, alters or drops."""
        return defined_object(self.tokens)


@dataclass(frozen=True)
class Unparsed(_Text):
    reason: str
    """Follows "because", as in "it is nested too deeply"."""


@dataclass(frozen=True)
class Parsed(_Text):
    kind: str
    """One of `QUERY_KINDS`. For any other statement its first word, such as `create`, `truncate` or `begin`."""
    reads: frozenset[str] = frozenset()
    """The tables in its FROM, JOIN and USING clauses, in lower case and without their schemas."""
    writes: frozenset[str] = frozenset()
    """The tables whose rows it writes, also inside WITH."""
    schemas: frozenset[str] = frozenset()
    """Those that it names for its tables."""
    locks: frozenset[str] = frozenset()
    """How it locks the rows that it reads: `for update`, `for key share`, `skip locked`, `nowait` and so on."""

    @property
    def tables(self) -> frozenset[str]:
        return self.reads | self.writes

    @property
    def query(self) -> "Parsed | None":
        """The one that defines a view or fills a new table."""
        span = self.definition and self.definition.query_span
        query = parse(self.text[slice(*span)], self.dialect) if span else None
        return query if isinstance(query, Parsed) else None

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
        return self.tree.args.get("conflict")

    def source(self, *nodes: "exp.Expr") -> str:
        """The text from the first of the nodes to the last, as it was typed."""
        from harness.sql.scopes import span

        return self.text[slice(*span(*nodes))]


@functools.lru_cache(maxsize=512)
def parse(text: str, dialect: Engine = "postgresql") -> Parsed | Unparsed:
    """`text` is one statement."""
    if len(text) > MOST_CHARACTERS:
        return Unparsed(text, dialect, f"it is longer than the limit of {MOST_CHARACTERS:,} characters")
    tokens = tokenize(text, dialect)
    found = _read(text, dialect, tokens)
    statement = Unparsed(text, dialect, found) if isinstance(found, str) else Parsed(text, dialect, *found)
    vars(statement)["tokens"] = tokens
    return statement


_Facts = tuple[str, frozenset[str], frozenset[str], frozenset[str], frozenset[str]]
"""The fields of `Parsed`, from `kind` on."""


def _read(text: str, dialect: Engine, tokens: list[Token]) -> _Facts | str:
    """A text is the reason why it cannot be read."""
    braces = (_TEMPLATE_TAG.match(text, token.start) for token in tokens if token.syntax == "{")
    if tag := next(filter(None, itertools.islice(braces, 100)), None):
        return f"it holds the template tag `{one_line(tag[0], 60)}`"
    verb, nothing = tokens[0].syntax if tokens else "", frozenset[str]()
    if verb in _PARSED_VERBS:
        return _facts(_LONG_LIST.sub(r"\1, \1, \1", "".join(_without_values(text, tokens))), dialect)
    if verb not in _OTHER_VERBS:
        return "it does not start like a statement"
    if (definition := defined_object(tokens)) and definition.query_span:
        query = parse(text[slice(*definition.query_span)], dialect)
        return query.reason if isinstance(query, Unparsed) else (verb, query.reads, query.writes, nothing, nothing)
    return verb, nothing, nothing, nothing, nothing


def _without_values(text: str, tokens: Sequence[Token]) -> Iterator[str]:
    """Still SQL, with one value standing for all of its kind."""
    end = 0
    for token in tokens:
        typed = {"string": "'1'", "parameter": "$1"}.get(token.kind) or text[token.start : token.end]
        yield " " * (token.start > end) + ("0" if token.kind == "number" and typed[0] != "." else typed)
        end = token.end


@functools.lru_cache(maxsize=4096)
def _facts(text: str, dialect: Engine) -> _Facts | str:
    from sqlglot import exp

    from harness.sql.grammar import GrammarError, syntax_tree
    from harness.sql.scopes import is_written, table_name

    words = [token.syntax for token in tokenize(text, dialect)]
    if len(words) > MOST_TOKENS:
        return f"it is longer than the limit of {MOST_TOKENS:,} tokens"
    if max(itertools.accumulate((w in ("(", "[")) - (w in (")", "]")) for w in words)) > DEEPEST:
        return f"it is nested more deeply than the limit of {DEEPEST} levels"
    try:
        tree = syntax_tree(text, dialect)
    except GrammarError as error:
        return str(error)
    kind = "select" if isinstance(tree, (exp.Query, exp.Values)) else tree.key.removesuffix("table")
    if kind not in (*QUERY_KINDS, "truncate"):
        return "its syntax is not understood"
    named = (table for table in tree.find_all(exp.Table) if table_name(table))
    tables = [t for t in named if not isinstance(t.parent, exp.Lock) and getattr(t.parent, "kind", "") != "ARRAY"]
    return (
        kind,
        frozenset(table_name(table) for table in tables if not is_written(table)),
        frozenset(table_name(table) for table in tables if is_written(table)),
        frozenset(table.db.lower() for table in tables if table.db),
        frozenset(words for lock in tree.find_all(exp.Lock) for words in _lock_words(lock)),
    )


def _lock_words(lock: "exp.Lock") -> Iterator[str]:
    strengths = ("share", "key share", "update", "no key update")
    yield f"for {strengths[2 * bool(lock.args.get('update')) + bool(lock.args.get('key'))]}"
    if lock.args.get("wait") is not None:
        yield "nowait" if lock.args["wait"] else "skip locked"


def _is_value(token: Token, before: str) -> bool:
    is_keyword_value = token.syntax in ("null", "true", "false") and before not in ("is", "not")
    return token.kind in ("string", "number", "parameter") or is_keyword_value
