"""sqlglot's parser, extended to read our placeholders and to record where each part of a statement stands.

sqlglot is made for translating SQL, so it rewrites calls of the functions that it knows. Here they stay as typed: a
call is an `exp.Anonymous` with its name, unless it has a syntax of its own, as CAST and EXTRACT do.
"""

import functools
import logging
import re
from collections.abc import Callable
from typing import Any

from sqlglot import Dialect, exp  # noqa: TID251
from sqlglot.errors import ParseError
from sqlglot.tokenizer_core import Token, TokenType

from harness.core.engines import Engine
from harness.core.errors import QuerywrightError
from harness.sql.tokens import placeholders, tokenize

logging.getLogger("sqlglot").disabled = True

_DIALECTS: dict[Engine, str] = {"postgresql": "postgres", "clickhouse": "clickhouse"}
_STEPS_A_TOKEN = 200
"""The parser backtracks, and some nestings would take it exponential time."""
_OWN_SYNTAX = "CAST EXTRACT NORMALIZE OVERLAY POSITION SUBSTRING TRIM JSON_OBJECT JSON_TABLE XMLELEMENT XMLTABLE VIEW"
_NOT_RESERVED = frozenset(
    "alter cube describe drop function glob lock qualify regexp revoke rlike rollback uncache xor".split()
)
"""PostgreSQL allows these as names, and sqlglot does not."""
_OPERATOR = re.compile(r'"[^"]*"|[-+*/<>=~!@#%^&|?]+')
_POSITIONED_RULES = """statement select_query table table_alias join from where prewhere group having order ordered
    limit offset expression disjunction equality range bitwise unary function paren"""


class GrammarError(QuerywrightError):
    """Its message follows "because"."""


def syntax_tree(text: str, engine: Engine) -> exp.Expr:
    """Each node that a rule of the grammar returned has `meta["span"]`."""
    dialect = Dialect.get_or_raise(_DIALECTS[engine])
    try:
        tokens = _tokens(text, engine, dialect)
        parser = _parser_class(engine)(dialect=dialect)
        parser.starts, parser.steps_left = [], _STEPS_A_TOKEN * len(tokens)
        trees: list[exp.Expr | None] = parser.parse(tokens, text)
    except ParseError as error:
        near = error.errors[0].get("highlight") if error.errors else None
        raise GrammarError(f"its syntax is not understood{f' near `{near}`' if near else ''}") from error
    except RecursionError as error:
        raise GrammarError("it is nested too deeply") from error
    except Exception as error:  # On odd input, sqlglot also fails with Python's own errors.
        raise GrammarError("its syntax is not understood") from error
    found = [tree for tree in trees if tree and not isinstance(tree, exp.Semicolon)]
    if len(found) != 1 or found[0].find(exp.Command):
        raise GrammarError("it holds several statements" if len(found) > 1 else "its syntax is not understood")
    return found[0]


def is_type(text: str, engine: Engine) -> bool:
    try:
        return bool(syntax_tree(f"SELECT CAST(NULL AS {text})", engine))
    except GrammarError:
        return False


def _tokens(text: str, engine: Engine, dialect: Dialect) -> list[Token]:
    """Our lexer decides what is a comment, a string or a placeholder. sqlglot sees stand-ins of the same length."""
    ours, masked = tokenize(text, engine), [" "] * len(text)
    for own in ours:
        typed = text[own.start : own.end]
        stand_in = ("'1'" if len(typed) > 2 else "''") if own.kind in ("string", "parameter") else typed
        masked[own.start : own.end] = ("%" if typed == "%%" else stand_in).ljust(len(typed))
    values = {own.start: own for own in ours if own.kind in ("string", "parameter")}
    names = {place.start: place.name for place in placeholders(ours)}

    def known(operator: re.Match[str]) -> str:
        """An extension may define any operator, such as pg_trgm's `<%`. Most bind as tightly as `||` does."""
        typed = operator[0]
        is_unknown = re.fullmatch(r'(?=.*[@#%^&|])[^"]{2,}', typed) and typed not in dialect.tokenizer_class.KEYWORDS
        return "||".ljust(len(typed)) if is_unknown else typed

    tokens = dialect.tokenize(_OPERATOR.sub(known, "".join(masked)))
    for token in tokens:
        if value := values.get(token.start):
            token.text, token.end = names.get(token.start, value.text), value.end - 1
            token.token_type = TokenType.PARAMETER if token.start in names else TokenType.STRING
        elif engine == "postgresql" and text[token.start : token.end + 1].lower() in _NOT_RESERVED:
            token.token_type = TokenType.VAR
    kinds = [token.token_type for token in tokens]
    if engine != "clickhouse" or kinds[:1] != [TokenType.INSERT]:
        return tokens
    # An INSERT's rows may travel apart from it, so that it ends in FORMAT and a name, or in VALUES.
    if kinds[-2:-1] == [TokenType.FORMAT]:
        return tokens[:-2]
    return tokens[:-1] if kinds[-1] == TokenType.VALUES else tokens


@functools.cache
def _parser_class(engine: Engine) -> Any:
    base: Any = Dialect.get_or_raise(_DIALECTS[engine]).parser_class

    def advance(self: Any, times: int = 1) -> None:
        self.steps_left -= 1
        if self.steps_left < 0:
            raise RecursionError
        base._advance(self, times)

    def placeholder(self: Any) -> exp.Expr:
        return _mark(exp.Placeholder(this=self._prev.text), self._prev.start, self._prev.end + 1)

    def limit(self: Any) -> tuple[str, exp.Expr]:
        """ClickHouse allows a LIMIT after a LIMIT BY."""
        clause = self._parse_limit()
        return "limit_by" if clause.expressions else "limit", clause

    members = {
        "QUERY_MODIFIER_PARSERS": {**base.QUERY_MODIFIER_PARSERS, TokenType.LIMIT: limit},
        "FUNCTIONS": _only(base.FUNCTIONS, "ARRAY"),
        "FUNCTION_PARSERS": _only(base.FUNCTION_PARSERS, _OWN_SYNTAX),
        "NO_PAREN_FUNCTION_PARSERS": _only(base.NO_PAREN_FUNCTION_PARSERS, "ANY CASE VARIADIC"),
        "PLACEHOLDER_PARSERS": dict.fromkeys((TokenType.PARAMETER, TokenType.PLACEHOLDER), placeholder),
        "_advance": advance,
        **{f"_parse_{name}": _positioned(getattr(base, f"_parse_{name}")) for name in _POSITIONED_RULES.split()},
        **{f"_parse_{name}": _continuing(getattr(base, f"_parse_{name}")) for name in ("window", "set_operations")},
    }
    return type("PositionedParser", (base,), members)


def _only(rules: dict[str, Any], names: str) -> dict[str, Any]:
    return {name: rules[name] for name in names.split() if name in rules}


def _positioned(rule: Callable[..., Any]) -> Callable[..., Any]:
    def positioned(self: Any, *arguments: Any, **options: Any) -> Any:
        index = self._index
        self.starts.append(self._curr.start)
        try:
            node = rule(self, *arguments, **options)
        finally:
            start = self.starts.pop()
        return _mark(node, start, self._prev.end + 1) if node and self._index > index else node

    return positioned


def _continuing(rule: Callable[..., Any]) -> Callable[..., Any]:
    """For a rule that is handed what came before it, such as the call before OVER, or the SELECT before UNION."""

    def continuing(self: Any, this: Any, *arguments: Any, **options: Any) -> Any:
        if this and self.starts and "span" not in this.meta:
            _mark(this, self.starts[-1], self._prev.end + 1)
        return rule(self, this, *arguments, **options)

    return continuing


def _mark(node: exp.Expr, start: int, end: int) -> exp.Expr:
    node.meta["span"] = (start, end)
    return node
