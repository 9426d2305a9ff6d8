"""What a session does around its queries: its transactions, its settings and its other statements."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from harness.checks.pairing.pair import Sighting
from harness.checks.pairing.traffic import Sent, Traffic
from harness.core.text import listed
from harness.sql.parse import Unparsed

_CONTROL = ("begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release")
# What drivers, pools and frameworks send for their own sake.
_HOUSEKEEPING = ("show", "deallocate", "discard", "close", "fetch", "move", "explain", "describe", "exists")
_PING = re.compile(r"select \?$|select (?:\w+ \. )?(?:version|current_\w+) ")
# A driver looks up the types that it meets, and asyncpg switches the JIT off meanwhile.
_BY_A_DRIVER = re.compile(
    r"(?is)(?:WITH|SELECT)\b(?!.*\b(?:INSERT|UPDATE|DELETE)\b).*(?:\bpg_catalog\.pg_type\b|\bset_config\('jit')"
)
_TAKES_A_LOCK = re.compile(r"lock\b|select (?:pg_catalog \. )?pg_(?:try_)?advisory")
# Ids, times and whatever else comes out differently each time that a test runs.
_GENERATED = re.compile(r".*\d", re.DOTALL)


@dataclass(eq=False)
class _Scope:
    """A transaction or a savepoint."""

    opening: str
    is_kept: bool = False


@dataclass(frozen=True)
class _Framed:
    sent: Sent
    scopes: Sequence[_Scope] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, frozenset[str]]:
        """The same for two versions of one statement."""
        return (
            "read" if self.sent.sql.is_read else self.sent.sql.kind,
            self.sent.sql.writes or self.sent.sql.relations,
        )

    @property
    def is_committed(self) -> bool:
        return not self.scopes or self.scopes[0].is_kept


def lost_protection(before: Sequence[Sent], after: Sequence[Sent], *, is_whole: bool) -> Iterator[tuple[Sent, str]]:
    """The writes of one test that its transactions protect less than on the base. Gaining a transaction is no loss."""
    old, new = _framed(before), _framed(after)
    old_writes, new_writes = ([each for each in side if not each.sent.sql.is_read] for side in (old, new))
    for was, now in _matched(old_writes, new_writes):
        tables = listed(sorted(now.sent.sql.writes))
        kept = [sum(scope.is_kept for scope in each.scopes) for each in (was, now)]
        if is_whole and (kept[1] < kept[0] or (was.is_committed and not now.is_committed)):
            yield now.sent, f"A write to {tables} loses its transaction or its commit"
        elif was.scopes and now.scopes and _isolation(now) != _isolation(was) and _isolation(was):
            yield now.sent, f"A write to {tables} runs at another isolation level"
    weakest: dict[object, int] = {}
    for a, b in itertools.pairwise(old):
        weakest[_patterns(a, b)] = min(_shared(a, b), weakest.get(_patterns(a, b), len(b.scopes)))
    for a, b in itertools.pairwise(new):
        if not b.sent.sql.is_read and _shared(a, b) < weakest.get(_patterns(a, b), 0):
            tables = listed(sorted(b.sent.sql.writes))
            yield b.sent, f"A write to {tables} no longer shares a transaction with the statement before it"


def _matched(old: Sequence[_Framed], new: Sequence[_Framed]) -> Iterator[tuple[_Framed, _Framed]]:
    """The writes of each kind in order, where both sides make as many."""
    for key in dict.fromkeys(each.key for each in old):
        was, now = ([each for each in side if each.key == key] for side in (old, new))
        if len(was) == len(now):
            yield from zip(was, now, strict=True)


def _patterns(a: _Framed, b: _Framed) -> tuple[str, str]:
    return a.sent.sql.pattern, b.sent.sql.pattern


def _shared(a: _Framed, b: _Framed) -> int:
    return sum(scope in b.scopes for scope in a.scopes)


def _isolation(query: _Framed) -> str:
    return "".join(re.findall(r"(?i)SERIALIZABLE|REPEATABLE", query.scopes[0].opening)).lower()


def _framed(sent: Sequence[Sent]) -> list[_Framed]:
    """Each query with the transaction and the savepoints that it ran in, the outermost first."""
    transactions = {each.transaction for each in sent if each.transaction}
    outer = {each: _Scope(each.opening, each.ending == "commit") for each in transactions}
    savepoints: dict[object, list[_Scope]] = {each: [] for each in transactions}
    queries = []
    for each in sent:
        words, opened = each.sql.words, savepoints.get(each.transaction, [])
        if each.sql.kind == "savepoint":
            opened.append(_Scope(words[-1]))
        elif each.sql.kind in ("release", "rollback") and (names := [scope.opening for scope in opened]):
            if words[-1] in names:
                start = len(names) - 1 - names[::-1].index(words[-1])
                for scope in opened[start:]:
                    scope.is_kept = each.sql.kind == "release"
                del opened[start:]
        elif each.is_query:
            queries.append(_Framed(each, [outer[each.transaction], *opened] if each.transaction else []))
    return queries


def other_statements(side: Traffic, other: Traffic, *, is_gain: bool) -> Iterator[Sighting]:
    """Settings, calls and DDL that only this side sends, and what changed code sends that cannot be parsed."""
    anywhere = functools.cache(lambda: {_gist(each) for each in other.sent if each.defines})
    for test, sent in side.by_test.items():
        if test in other.by_test:
            own = {_gist(each): each for each in reversed(sent) if _counts(each)}
            known = {_gist(each) for each in other.by_test[test] if _counts(each)} if own else set()
            for gist, each in own.items():
                if gist not in known and not (is_gain and _TAKES_A_LOCK.match(each.sql.shape)):
                    seen = Sighting(side, each, test)
                    # Whichever test comes first may build the schema.
                    yield from [] if not seen.calls and (each.is_bookkeeping or gist in anywhere()) else [seen]
            unparsed = (Sighting(side, each, test) for each in sent if isinstance(each.sql, Unparsed))
            yield from (seen for seen in unparsed if seen.calls and not _BY_A_DRIVER.match(seen.sent.text))


def _counts(sent: Sent) -> bool:
    if _BY_A_DRIVER.match(sent.text):
        return False
    sql = sent.sql
    is_about_the_server = sql.is_read and sql.relations and (sent.is_bookkeeping or not sql.is_query)
    return not (sent.is_query or is_about_the_server or sql.kind in _CONTROL + _HOUSEKEEPING or _PING.match(sql.shape))


def _gist(sent: Sent) -> tuple[str, ...]:
    """With its values, as far as they are words: a setting's name and a role's are values too."""
    if isinstance(sent.sql, Unparsed):
        return (sent.sql.text,)
    values = (token.text for token in sent.sql.values)
    is_setting = sent.sql.kind == "set" or "set_config" in sent.sql.words
    return sent.sql.pattern, *(value for value in values if is_setting and not _GENERATED.match(value))
