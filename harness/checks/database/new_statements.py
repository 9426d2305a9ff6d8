"""The statements that a change brings and that have no earlier version, each with the piece behind it."""

import functools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlglot import exp

from harness.checks.database.evidence import Evidence
from harness.checks.pairing.changes import fragments, holds_all
from harness.checks.pairing.pair import Sighting, best_matches, likeness_between
from harness.core.engines import Engine
from harness.dialects.registry import dialects
from harness.evidence.replay.differences import words_in
from harness.languages.piece import Piece
from harness.languages.queries import Query, queries_in
from harness.languages.references import read_sources
from harness.languages.registry import is_program_or_sql
from harness.project.testing import belongs_to_tests
from harness.sql.embedded import parse_around_holes
from harness.sql.parse import Parsed, Sql
from harness.sql.script import split_statements


@dataclass(frozen=True)
class NewStatement:
    piece: Piece
    sql: Parsed
    query: Query | None = None
    """Where it stands as text. Without that it was only seen on the server, with values in place."""
    seen: Sighting | None = None
    predecessor: Sql | None = None
    """For a new piece: the statement that went when this one came, as when a function is moved and edited."""
    is_lazy: bool = False
    """The piece built it and its caller sent it, so a slice may be the caller's."""


@dataclass
class NewStatements:
    evidence: Evidence

    def __iter__(self) -> Iterator[NewStatement]:
        held, sent = list(self._held()), list(self._sent())
        for each in held:
            runs = [other for other in sent if _are_one(each.sql, other.sql)]
            sent = [other for other in sent if other not in runs or other.piece is not each.piece]
            if each.piece.is_new or not each.predecessor:
                yield replace(each, seen=runs[0].seen if runs else None)
        yield from (each for each in sent if each.piece.is_new or not each.predecessor)

    def on_base(self, sql: Parsed) -> Iterator[tuple[Parsed, Query | None]]:
        """The same statement where the base sends or holds it, as in an old function that new code calls."""
        yield from ((old, None) for old in self._sent_by_base(sql) if isinstance(old, Parsed) and _are_one(old, sql))
        for path, source in self._base_sources.items():
            if all(table in source.lower() for table in sql.tables):
                yield from ((old, query) for old, query in self._in_file(path, source) if _are_one(old, sql))

    def _held(self) -> Iterator[NewStatement]:
        old: list[tuple[Piece, Parsed]] = []
        new: list[NewStatement] = []
        for file in self.evidence.context.production:
            if pieces := [piece for piece in self.evidence.senders if piece.path == file.path]:
                for sql, query in self._in_file(file.path, file.before):
                    old += [(piece, sql) for piece in pieces if piece.holds(file.path, query.line, on_base=True)][:1]
                for sql, query in self._in_file(file.path, file.after):
                    holders = (piece for piece in pieces if piece.holds(file.path, query.line) and not query.obstacle)
                    new += [NewStatement(piece, sql, query) for piece in holders][:1]
        kept = {sql.shape for _, sql in old} & {each.sql.shape for each in new}
        gone = [NewStatement(piece, sql) for piece, sql in old if sql.shape not in kept]
        come = [each for each in new if each.sql.shape not in kept]
        earlier = {id(after): before.sql for before, after in best_matches(gone, come, _likeness)}
        yield from (replace(each, predecessor=earlier.get(id(each))) for each in come)

    def _sent(self) -> Iterator[NewStatement]:
        evidence, known = self.evidence, set[tuple[Piece, str]]()
        earlier = {pair.after.shape: pair.before for pair in evidence.captured.pairs}
        for traffic in (capture.after for capture in evidence.captures):
            for test, sent in ((test, sent) for test, queries in traffic.queries.items() for sent in queries):
                if isinstance(sql := sent.sql, Parsed) and self._is_new(sql):
                    seen = Sighting(traffic, sent, test)
                    senders = evidence.sent_by(seen)
                    for piece in (senders or self._builders(sql, seen))[:1]:
                        if (piece, sql.pattern) not in known:
                            known.add((piece, sql.pattern))
                            predecessor = earlier.get(sql.shape) or self._lost_in(test, sql)
                            yield NewStatement(piece, sql, None, seen, predecessor, is_lazy=not senders)

    def _lost_in(self, test: str, sql: Sql) -> Sql | None:
        """A statement of the base's that this one may replace, although the two could not be paired."""
        lost = (each.sql for each in self.evidence.unpaired_by_test.get(test, ()) if each.only_in == "base")
        return next((old for old in lost if likeness_between(old, sql)), None)

    def _builders(self, sql: Parsed, seen: Sighting) -> list[Piece]:
        """An ORM may send a query after the call that built it. The name of an aggregate tells it from a test's own."""
        labels = {each.alias for each in sql.tree.find_all(exp.Alias) if each.find(exp.Anonymous)}
        calls = (call for call in seen.traffic.calls_in(seen.test) if labels and call.end < seen.sent.received.time)
        called = dict.fromkeys(piece for call in calls for piece in self.evidence.called(call))
        return [piece for piece in called if labels & {*words_in(piece.after)} - {*words_in(piece.before)}]

    def _is_new(self, sql: Sql) -> bool:
        if sql.pattern in self._captured_on_base:
            return False
        return all(old.pattern != sql.pattern for old in self._sent_by_base(sql))

    def _sent_by_base(self, like: Sql) -> list[Sql]:
        baseline = self.evidence.suite.baseline()
        mapped = baseline.map.queries_like(like).values() if baseline else ()
        return list(({sql.pattern: sql for sql in mapped} | self._captured_on_base).values())

    @functools.cached_property
    def _captured_on_base(self) -> dict[str, Sql]:
        baseline = self.evidence.suite.baseline()
        # A runner that names no tests leaves no map.
        runs = [
            baseline.traffic if baseline and not baseline.map.sent else None,
            *(capture.before for capture in self.evidence.captures),
        ]
        return {each.sql.pattern: each.sql for run in runs if run for sent in run.queries.values() for each in sent}

    @functools.cached_property
    def _base_sources(self) -> dict[str, str]:
        base = self.evidence.context.change.base
        return read_sources(
            base, (path for path in base.files if is_program_or_sql(path) and not belongs_to_tests(path))
        )

    def _in_file(self, path: str, source: str) -> Iterator[tuple[Parsed, Query]]:
        queries: Iterable[Query] = ()
        with suppress(RecursionError):  # What such code sends is still seen on the server.
            queries = queries_in(path, source)
        for query in queries:
            engine = self._engine_of(query.sql())
            for statement in split_statements(query.sql(), engine):
                if isinstance(sql := parse_around_holes(statement.text, engine), Parsed):
                    yield sql, query

    def _engine_of(self, text: str) -> Engine:
        """Where a project has two, the statement's syntax tells, or else which of them has its tables."""
        evidence, engines = self.evidence, self.evidence.prepared.project.engines
        if len(engines) == 1:
            return engines[0]
        by_syntax = (each.engine for each in dialects() if each.signs.query and each.signs.query.search(text))
        tables = parse_around_holes(text).tables
        sent = (each for capture in evidence.captures for each in capture.after.in_tests)
        return next(by_syntax, None) or next((s.sql.dialect for s in sent if s.sql.tables & tables), engines[0])


def _likeness(old: NewStatement, new: NewStatement) -> float:
    """Within one piece, any two statements on a table are versions of each other."""
    likeness = likeness_between(old.sql, new.sql)
    return likeness + (old.piece is new.piece) if likeness else 0.0


def _are_one(first: Parsed, second: Parsed) -> bool:
    """But for their values, and for how a driver spells those."""
    ours, theirs = ([(len(each.sources), len(each.cuts)) for each in sql.scopes] for sql in (first, second))
    if first.relations != second.relations or ours != theirs:
        return False
    pairs = ((first, second), (second, first))
    return first.pattern == second.pattern or any(holds_all(a.text, fragments(b.text)) for a, b in pairs)
