"""What the change from one query to the other touches. It helps to label a difference, but never decides one."""

import re
from collections import Counter

from sqlglot import exp

from harness.evidence.compare.orderings import keeps_ties
from harness.evidence.compare.queries import QueryScript
from harness.evidence.generator.hints import read_hints

_RANKING_CALL = re.compile(r"\w*rank|row_number")
_FOLDING_CALL = re.compile(r"\w*distinct\w*|\w*uniq\w*|any|arg(min|max)")
_FOLDING = (exp.Distinct, exp.SetOperation, exp.Exists, exp.Any, exp.All, exp.Final, exp.Join)
_KEYS: dict[type[exp.Expr], tuple[str, ...]] = {
    exp.Group: ("expressions", "rollup", "cube", "grouping_sets"),
    exp.Join: ("on", "using"),
    exp.Window: ("partition_by",),
    exp.Distinct: ("on",),
    exp.Limit: ("expressions",),
    exp.Merge: ("on",),
    exp.OnConflict: ("conflict_keys",),
}


class QueryDiff:
    def __init__(self, before: QueryScript, after: QueryScript) -> None:
        old, new = _Outline(before), _Outline(after)
        self.columns = set((old.columns - new.columns) + (new.columns - old.columns))
        """Those that one query names more often than the other."""
        first, second = (read_hints(script.hints, script.engine).phrases for script in (before, after))
        self.all_phrases = [*first, *second]
        self.phrases = [phrase for phrase in self.all_phrases if (phrase in first) != (phrase in second)]
        """The conditions and expressions that only one query has."""
        self.is_in_code = bool(before.code or after.code)
        self.changes_sources = old.sources != new.sources
        self.reads_tables = bool(old.sources | new.sources)
        self.regroups = old.grouping != new.grouping
        self.has_outer_join = old.has_outer_join or new.has_outer_join
        self.keys = {*old.grouping, *new.grouping}
        joining = self.keys | old.correlated | new.correlated
        self.tie_columns = {*old.sorting, *new.sorting} - joining if old.sorting != new.sorting else set()
        """Where the queries sort differently: the names that they sort by, and neither group nor join by."""


class _Outline:
    def __init__(self, script: QueryScript) -> None:
        nodes = [node for statement in script.parsed for node in statement.tree.dfs()]
        self.columns = Counter(node.name.lower() for node in nodes if isinstance(node, exp.Column))
        self.sources = {node.this.name.lower() for node in nodes if isinstance(node, exp.Table) and node.this}
        self.has_outer_join = any(isinstance(node, exp.Join) and node.side for node in nodes)
        equal = ((node.left, node.right) for node in nodes if isinstance(node, exp.EQ))
        pairs = (pair for pair in equal if all(isinstance(each, exp.Column) for each in pair))
        self.correlated = {each.name.lower() for pair in pairs for each in pair}
        """The columns by which a WHERE joins, as a subquery's does."""
        self.sorting = [word for node in nodes for word in _sorting(node)]
        """Every ORDER BY, also a window's or an aggregate's, and the functions that rank by one."""
        self.grouping = Counter(word for node in nodes for word in _grouping(node))
        """The keys that rows are grouped or joined by, and the operations that fold or multiply rows."""


def _sorting(node: exp.Expr) -> list[str]:
    if isinstance(node, exp.Ordered) and isinstance(node.parent, exp.Order):
        return [*_words(node.this), f"{bool(node.args.get('desc'))} {node.args.get('nulls_first')}"]
    if isinstance(node, exp.LimitOptions) and keeps_ties(node):
        return ["with ties"]
    return [name] if _RANKING_CALL.fullmatch(name := _called(node)) else []


def _grouping(node: exp.Expr) -> list[str]:
    words = _words(node) if node.parent and node.arg_key in _KEYS.get(type(node.parent), ()) else []
    if isinstance(node, _FOLDING):
        kind = node.kind if isinstance(node, exp.Join) and node.kind in ("ANY", "SEMI", "ANTI", "ARRAY") else ""
        words.append(f"{node.key} {kind} {node.args.get('distinct')}")
    return [*words, name] if _FOLDING_CALL.fullmatch(name := _called(node)) else words


def _called(node: exp.Expr) -> str:
    return node.this.lower() if isinstance(node, exp.Func) and isinstance(node.this, str) else ""


def _words(node: exp.Expr) -> list[str]:
    """Its names, constants and operators, without the tables that qualify its columns."""
    return [(part.name or part.key).lower() for part in node.dfs(prune=lambda part: isinstance(part, exp.Column))]
