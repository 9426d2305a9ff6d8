"""Which tables need rows."""

from collections.abc import Iterable

import psycopg

from harness.databases.tokens import identifiers
from harness.evidence.generator import PostgresCatalog, Table
from harness.evidence.rehearse.watching import Watched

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
_MOST_CHILDREN = 12


def tables_at_stake(connection: psycopg.Connection, watched: Watched, hints: list[str]) -> list[str]:
    """Those that the migration locked, those that it names, and those with a column of a type that it alters.

    On empty tables no row sets off a trigger or a cascade, so the tables that these would reach are added.
    """
    catalog = PostgresCatalog(connection)
    reach = catalog.reach(hints)
    locked = list({oid for seen in watched.observations for oid in seen.locks})
    altered_types = [word for hint in hints if _alters_a_type(words := identifiers(hint)) for word in words]
    names = [name for (name,) in connection.execute(_LOCKED_OR_TYPED, [locked, altered_types])] + reach.tables
    deletes = any("delete" in identifiers(hint) for hint in hints)
    return list(dict.fromkeys(names + (catalog.children(names)[:_MOST_CHILDREN] if deletes else [])))


def stored_tables(connection: psycopg.Connection, tables: Iterable[Table]) -> list[int]:
    """The OIDs of these tables and of their partitions."""
    return [oid for (oid,) in connection.execute(_STORED, [[table.name for table in tables]])]


def _alters_a_type(words: set[str]) -> bool:
    return "alter" in words and "table" not in words and not words.isdisjoint(("type", "domain"))
