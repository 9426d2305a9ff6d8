"""Each SELECT or write in a parsed statement, with its sources, clauses and calls, and where they stand."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
_SCOPES = (exp.Select, exp.SetOperation, *WRITES)


def span(*nodes: exp.Expr) -> tuple[int, int]:
    """Where the nodes start and end in the statement's text. A node that sqlglot made up spans its children."""
    parts = [part for node in nodes for part in node.walk(prune=lambda part: "span" in part.meta)]
    spans = [part.meta["span"] for part in parts if "span" in part.meta]
    spans += [(part.meta["start"], part.meta["end"] + 1) for part in parts if "start" in part.meta]
    return min((start for start, _ in spans), default=0), max((end for _, end in spans), default=0)


def table_name(node: exp.Expr) -> str:
    """In lower case, without its schema. Empty for a subquery, a function, and a name that WITH gives."""
    is_named = isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier)
    return node.name.lower() if is_named and not named_query(node) else ""


def named_query(table: exp.Expr) -> exp.CTE | None:
    """The WITH query that a name in FROM stands for. Such a query sees only the earlier ones, unless RECURSIVE."""
    if table.args.get("db") or is_written(table):
        return None
    inner, outer = table, table.parent
    while outer:
        if isinstance(outer, exp.With):
            visible = outer.expressions if outer.recursive else outer.expressions[: inner.index]
        else:
            visible = clause.expressions if (clause := outer.args.get("with_")) and clause is not inner else []
        if found := next((cte for cte in visible if cte.alias.lower() == table.name.lower()), None):
            return found if isinstance(found, exp.CTE) else None
        inner, outer = outer, outer.parent
    return None


def is_written(table: exp.Expr) -> bool:
    target = table.parent if isinstance(table.parent, exp.Schema) else table
    is_target = target.arg_key == "this" and isinstance(target.parent, (*WRITES, exp.Into))
    return is_target or isinstance(target.parent, exp.TruncateTable)


def conjuncts(condition: exp.Expr | None) -> list[exp.Expr]:
    """The conditions that AND joins, without their parentheses."""
    joining = (exp.And, exp.Paren, exp.Where, exp.PreWhere, exp.Having)
    parts = condition.dfs(prune=lambda part: not isinstance(part, joining)) if condition else ()
    return [part for part in parts if not isinstance(part, joining)]


@dataclass(frozen=True, eq=False)
class RowSource:
    """A table, subquery or function in FROM, JOIN or USING, or the table that an UPDATE or DELETE changes."""

    node: exp.Expr
    join: exp.Join | None = None
    is_final: bool = False

    @property
    def table(self) -> str:
        return table_name(self.node)

    @property
    def name(self) -> exp.Identifier | None:
        """By which columns refer to it: its alias, or else the table's name."""
        name = (self.node.args.get("alias") or self.node).this
        return name if isinstance(name, exp.Identifier) else None

    @property
    def span(self) -> tuple[int, int]:
        """Where it stands, with its alias and without FINAL."""
        alias = self.node.args.get("alias")
        return self.reference[0], span(alias)[1] if alias else self.reference[1]

    @property
    def reference(self) -> tuple[int, int]:
        """Where it stands, without its alias."""
        if isinstance(self.node, exp.Table):
            return span(*filter(None, map(self.node.args.get, ("catalog", "db", "this"))))
        start, end = span(self.node)
        return start, span(alias)[0] if (alias := self.node.args.get("alias")) else end


@dataclass(frozen=True, eq=False)
class Scope:
    """One SELECT, one UNION or the like, or one write."""

    node: exp.Expr

    def clause(self, name: str) -> exp.Expr | None:
        """By sqlglot's name for it: where, prewhere, group, having, distinct, order, limit, offset, returning."""
        return self.node.args.get(name) or None

    @property
    def is_outermost(self) -> bool:
        return self.node.root().unnest() is self.node

    @functools.cached_property
    def own(self) -> list[exp.Expr]:
        """Its nodes, without those of the scopes inside it."""
        return list(self.node.dfs(prune=lambda part: part is not self.node and isinstance(part, _SCOPES)))

    @functools.cached_property
    def sources(self) -> list[RowSource]:
        changed = self.node.this if isinstance(self.node, (exp.Update, exp.Delete, exp.Merge)) else None
        using = self.node.args.get("using") or []
        first = [changed, (self.clause("from_") or exp.From()).this, *(using if isinstance(using, list) else [using])]
        return [*(source for node in first if node for source in _sources(node)), *_joined(self.node)]

    @property
    def conditions(self) -> list[exp.Expr]:
        """All that a row or group must meet: those of its joins, PREWHERE, WHERE and HAVING."""
        clauses = [source.join.args.get("on") for source in self.sources if source.join]
        clauses += map(self.clause, ("on", "prewhere", "where", "having"))
        return [condition for clause in clauses for condition in conjuncts(clause)]

    @property
    def order(self) -> list[exp.Ordered]:
        return clause.expressions if (clause := self.clause("order")) else []

    @property
    def cuts(self) -> list[exp.Expr]:
        """Its LIMIT, FETCH and OFFSET clauses, as they follow each other. That of LIMIT BY has `expressions`."""
        clauses = map(self.clause, ("limit_by", "limit", "offset"))
        return sorted((clause for clause in clauses if clause and "span" in clause.meta), key=span)

    @property
    def calls(self) -> list[exp.Func]:
        """Of functions, each with its `name` as typed and its arguments in `expressions`."""
        return [node for node in self.own if isinstance(node, exp.Func) and isinstance(node.this, str)]


def scopes_of(tree: exp.Expr) -> list[Scope]:
    for union in reversed(list(tree.find_all(exp.SetOperation))):  # Inner ones first, so that a chain is walked once.
        union.meta["span"] = span(union)
    nodes = (node for node in tree.find_all(*_SCOPES) if not isinstance(node.parent, exp.When))
    return [Scope(node) for node in sorted(nodes, key=lambda node: span(node)[0])]


def _sources(node: exp.Expr, join: exp.Join | None = None) -> Iterator[RowSource]:
    is_final = isinstance(node, exp.Final)
    node = node.this if is_final else node
    if isinstance(node, exp.Subquery) and isinstance(node.this, (exp.Table, exp.Subquery)) and not node.alias:
        yield from _sources(node.this, join)  # Joins in parentheses.
    else:
        yield RowSource(node, join, is_final)
    yield from _joined(node)


def _joined(node: exp.Expr) -> Iterator[RowSource]:
    for join in node.args.get("joins") or ():
        if join.kind != "ARRAY":
            yield from _sources(join.this, join)
