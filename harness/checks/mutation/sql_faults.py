"""The usual mistakes in a query, each as one edit to its text."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from harness.sql.edits import Edit
from harness.sql.embedded import queries_within
from harness.sql.parse import Parsed
from harness.sql.scopes import conjuncts, span

_AGGREGATES = {"sum": "max", "avg": "max", "min": "max", "max": "min", "argmax": "argMin", "argmin": "argMax"}
_OPERATORS: dict[type[exp.Expr], tuple[str, str]] = {
    exp.LT: ("boundary", "<="),
    exp.LTE: ("boundary", "<"),
    exp.GT: ("boundary", ">="),
    exp.GTE: ("boundary", ">"),
    exp.Add: ("arithmetic", " - "),
    exp.Sub: ("arithmetic", "+"),
    exp.NullSafeNEQ: ("null", "<>"),
}
_JOINS = {"left join": "JOIN", "left outer join": "JOIN", "join": "LEFT JOIN", "inner join": "LEFT JOIN"}


@dataclass(frozen=True)
class Fault:
    family: str
    description: str
    edit: Edit


def faults_in(text: str) -> list[Fault]:
    """Also in a view or a function's body. Every placeholder stays, so that the caller's values still fit."""
    faults = [
        Fault(family, description, Edit(edit.start + shift, edit.end + shift, edit.text))
        for shift, query in queries_within(text)
        for node in query.tree.walk()
        for family, edit in _edits(query, node)
        if edit.start + shift >= 0 and edit.end > edit.start
        for description in [_described(family, text[edit.start + shift : edit.end + shift], edit.text)]
    ]
    return sorted(faults, key=lambda fault: (fault.edit.start, -fault.edit.end))


def _described(family: str, old: str, new: str) -> str:
    old = " ".join(old.split())
    if family == "predicate":
        return f"the condition `{old}` is dropped"
    return f"`{old}` becomes `{new}`" if new else f"`{old}` is dropped"


def _edits(query: Parsed, node: exp.Expr) -> Iterator[tuple[str, Edit]]:
    def words(start: int, end: int) -> tuple[str, int, int]:
        """Those between two places, and where they start and end."""
        found = [token for token in query.tokens if start <= token.start < end]
        return (" ".join(token.text for token in found), found[0].start, found[-1].end) if found else ("", end, end)

    def last_word(end: int) -> tuple[str, int, int]:
        return words(max((token.start for token in query.tokens if token.start < end), default=0), end)

    if type(node) in _OPERATORS:
        family, operator = _OPERATORS[type(node)]
        yield family, Edit(*words(span(node.this)[1], span(node.expression)[0])[1:], operator)
    elif isinstance(node, exp.Union):
        old, start, end = words(span(node.this)[1], span(node.expression)[0])
        yield from [("distinct", Edit(start, end, "UNION" if "all" in old else "UNION ALL"))] * ("distinct" not in old)
    elif isinstance(node, exp.Join):
        old, start, end = words(span(node)[0], span(node.this)[0])
        yield from [("join", Edit(start, end, _JOINS[old]))] if old in _JOINS else ()
    elif isinstance(node, exp.Distinct) and node.parent and not node.args.get("on"):
        old, start, end = last_word(span(*(node.expressions or node.parent.expressions))[0])
        yield from [("distinct", Edit(start, end))] * (old == "distinct")
    elif isinstance(node, (exp.Final, exp.TableAlias)):  # Read as PostgreSQL, FINAL is an alias.
        old, start, end = last_word(span(node)[1])
        yield from [("final", Edit(start, end))] * (old == "final" and last_word(start)[0] != "as")
    elif isinstance(node, exp.Ordered) and node.index == 0 and isinstance(node.parent, exp.Order):
        _, end = span(node.this)
        old, start, _ = words(end, span(node)[1])
        if old.startswith(("asc", "desc")):
            yield "order", Edit(start, start + len(old.split()[0]), "ASC" if node.args.get("desc") else "DESC")
        else:
            yield "order", Edit(*span(node.this), f"{query.source(node.this)} DESC")
    elif isinstance(node, exp.Func) and isinstance(node.this, str):
        yield from _in_a_call(query, node)
    elif isinstance(node, (exp.Where, exp.PreWhere, exp.Having, exp.And)):
        # A join's first condition is not dropped. It is mostly its key, and any test notices the loss of that.
        condition = node.expression if isinstance(node, exp.And) else conjuncts(node)[0]
        yield "predicate", Edit(*span(condition), f"({query.source(condition)} OR true)")


def _in_a_call(query: Parsed, call: exp.Func) -> Iterator[tuple[str, Edit]]:
    name, arguments, (start, end) = call.name.lower(), call.expressions, span(call)
    if name in _AGGREGATES:
        yield "aggregate", Edit(start, start + len(name), _AGGREGATES[name])
    elif name in ("coalesce", "ifnull") and arguments and not any(a.find(exp.Placeholder) for a in arguments[1:]):
        yield "null", Edit(start, end, f"({query.source(arguments[0])})")
    elif name == "count" and arguments and not call.find(exp.Distinct, exp.Placeholder):
        yield from [("null", Edit(start, end, "count(*)"))] * bool(call.find(exp.Column))
