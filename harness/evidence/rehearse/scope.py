"""Which tables need rows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import psycopg

from harness.dialects.postgresql.catalog import PostgresCatalog
from harness.dialects.postgresql.script_hints import script_hints
from harness.evidence.generator.tables import Table
from harness.evidence.rehearse.migration import Migration
from harness.evidence.rehearse.watching import Watched
from harness.sql.tokens import identifiers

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
_DEFINES_A_TABLE = re.compile(r"CREATE (?:UNIQUE |UNLOGGED )?(?:TABLE|INDEX)\b|ALTER TABLE\b|COMMENT ON\b")
_REFERENCE = re.compile(r'\bREFERENCES\s+(?:"[^"]+"|[\w.])+', re.IGNORECASE)


@dataclass(frozen=True)
class Scope:
    tables: list[str]
    hints: list[str]
    """The SQL that can concern their rows."""


def at_stake(connection: psycopg.Connection, migration: Migration, watched: Watched) -> Scope:
    """The tables that the migration locked, those that it names, and those with a column of a type that it alters.

    On empty tables no row sets off a trigger or a cascade, so the tables that these would reach are added.
    """
    catalog = PostgresCatalog(connection)
    idle = _on_empty_new_tables(catalog, migration, watched)
    hints = script_hints(each for position, each in enumerate(migration.statements, 1) if position not in idle)
    reach, locked, held = catalog.reach(hints), set[int](), dict[int, int]()
    for seen in watched.observations:
        held = held if seen.continues_transaction else {}
        if seen.position not in idle:
            locked |= {oid for oid, mode in seen.locks.items() if held.get(oid) != mode} | seen.scanned
        held |= seen.locks
    altered_types = [word for hint in hints if _alters_a_type(words := identifiers(hint)) for word in words]
    names = [name for (name,) in connection.execute(_LOCKED_OR_TYPED, [sorted(locked), altered_types])] + reach.tables
    return Scope(list(dict.fromkeys(names + (catalog.children(names) if "delete" in reach.verbs else []))), hints)


def stored_tables(connection: psycopg.Connection, tables: Iterable[Table]) -> list[int]:
    """The OIDs of these tables and of their partitions."""
    return [oid for (oid,) in connection.execute(_STORED, [[table.name for table in tables]])]


def _on_empty_new_tables(catalog: PostgresCatalog, migration: Migration, watched: Watched) -> set[int]:
    """The positions of the statements that only define tables which the migration makes and leaves empty.

    No old row can matter to those. Even a foreign key locks the table that it refers to without reading it.
    """
    if watched.failure:
        return set()
    old = {relation.oid for relation in watched.names.values()}
    relations = (relation for seen in watched.observations for relation in (seen.names or {}).values())
    new = {it.name.rpartition(".")[2].strip('"').lower() for it in relations if it.oid not in old}
    subjects = {}
    for seen in watched.observations:
        text = _REFERENCE.sub("", seen.statement.text)
        defines = _DEFINES_A_TABLE.match(seen.statement.outline(3)) and old.isdisjoint(seen.scanned | seen.rewritten)
        if defines and (named := identifiers(text) & new) and not catalog.reach([text]).tables:
            subjects[seen.position] = named
    others = (each for position, each in enumerate(migration.statements, 1) if position not in subjects)
    used = {word for hint in script_hints(others) for word in identifiers(hint)}
    return {position for position, named in subjects.items() if named.isdisjoint(used)}


def _alters_a_type(words: set[str]) -> bool:
    """A new label for an enum changes no value."""
    return (
        "alter" in words
        and not {"add", "value", "type"} <= words
        and "table" not in words
        and not words.isdisjoint(("type", "domain"))
    )
