"""Which tables need rows."""

import re
from collections.abc import Iterable

import psycopg

from harness.databases.tokens import identifiers
from harness.evidence.generator import PostgresCatalog, Table
from harness.evidence.rehearse.migration import is_control
from harness.evidence.rehearse.watching import ACCESS_EXCLUSIVE, Watched

_LOCKED_OR_TYPED = """
SELECT c.oid::regclass::text FROM pg_class c
WHERE c.oid >= 16384 AND relkind IN ('r', 'p') AND (c.oid = ANY(%s::oid[]) OR EXISTS (
    SELECT FROM pg_attribute JOIN pg_type t ON atttypid IN (t.oid, t.typarray)
    WHERE attrelid = c.oid AND typtype IN ('e', 'd') AND t.oid >= 16384 AND lower(typname) = ANY(%s)))
ORDER BY c.oid
"""
_STORED = """
WITH RECURSIVE family AS (
    SELECT unnest(%s::regclass[])::oid AS oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = oid)
SELECT oid::int8 FROM family
"""
_REFERENCE = re.compile(r'\bREFERENCES\s+(?:"[^"]+"|[\w.])+', re.IGNORECASE)


def tables_at_stake(connection: psycopg.Connection, watched: Watched, hints: list[str]) -> list[str]:
    """Those that the migration locked, those that it names, and those with a column of a type that it alters.

    On empty tables no row sets off a trigger or a cascade, so the tables that these would reach are added.
    """
    catalog = PostgresCatalog(connection)
    reach = catalog.reach(hints)
    locked = list({oid for seen in watched.observations for oid in seen.locks})
    altered_types = [word for hint in hints if _alters_a_type(words := identifiers(hint)) for word in words]
    names = [name for (name,) in connection.execute(_LOCKED_OR_TYPED, [locked, altered_types])] + reach.tables
    if not altered_types and _only_refers_to_old_tables(catalog, watched, hints):
        return []
    return list(dict.fromkeys(names + (catalog.children(names) if "delete" in reach.verbs else [])))


def stored_tables(connection: psycopg.Connection, tables: Iterable[Table]) -> list[int]:
    """The OIDs of these tables and of their partitions."""
    return [oid for (oid,) in connection.execute(_STORED, [[table.name for table in tables]])]


def _only_refers_to_old_tables(catalog: PostgresCatalog, watched: Watched, hints: list[str]) -> bool:
    """A foreign key from a new, empty table locks the table that it refers to, but reads none of its rows."""
    old = {relation.oid for relation in watched.names.values()}
    for seen in watched.observations:
        defines = is_control(seen.statement) or seen.statement.outline(1) in ("CREATE", "ALTER", "COMMENT")
        exclusive = {oid for oid, mode in seen.locks.items() if mode == ACCESS_EXCLUSIVE}
        if not defines or old & {*exclusive, *seen.scanned, *seen.rewritten}:
            return False
    return not watched.failure and not catalog.reach(_REFERENCE.sub("", hint) for hint in hints).tables


def _alters_a_type(words: set[str]) -> bool:
    return "alter" in words and "table" not in words and not words.isdisjoint(("type", "domain"))
