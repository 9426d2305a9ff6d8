"""Existing rows that a role reaches through a view or a SECURITY DEFINER function, and could not reach before.

One that only counts or transforms what it reads is not seen to show it.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from random import Random
from typing import TypeVar

import psycopg

from harness.core.text import listed
from harness.dialects.objects import SchemaObject
from harness.dialects.postgresql.rules.actors import Actor
from harness.dialects.postgresql.rules.marks import CellMarker, MarkedRows, marks_in
from harness.dialects.postgresql.rules.roles import Command, RoleSetup, privileges
from harness.dialects.postgresql.rules.targets import AccessTarget
from harness.dialects.postgresql.rules.tenants import (
    BothLoaded,
    LoadedRows,
    Opening,
    Reached,
    Tenants,
    Versions,
    row_text,
)
from harness.dialects.postgresql.rules.versions import SchemaVersion
from harness.dialects.postgresql.types import compose, literal
from harness.evidence.generator.pools import ColumnHints, distinct
from harness.evidence.generator.tables import DataSet, DataType, Table, Value
from harness.evidence.generator.values import candidates

_DATA_SETS = 12
_UNGUESSABLE = re.compile(r"(?i)token|secret|password|hash|key|code")
_AN_ID = re.compile(r"(?:^|_)id$|Id$")
_CALLS = 6
_Result = TypeVar("_Result")
_SIGNATURE = """
SELECT oid::regproc::text, prokind = 'p', proargtypes::oid[],
       ARRAY(SELECT coalesce(name, '') FROM unnest(proargnames, proargmodes) a(name, mode)
             WHERE mode IS NULL OR mode IN ('i', 'b', 'v'))
FROM pg_proc WHERE oid = to_regprocedure(%s)
"""
_MAY_CALL = """
SELECT has_function_privilege(%(role)s::regrole, oid, 'EXECUTE')
   AND has_schema_privilege(%(role)s::regrole, pronamespace, 'USAGE')
FROM pg_proc WHERE oid = to_regprocedure(%(name)s)
"""
_UPDATABLE = """
SELECT attname::text, quote_ident(attname) FROM pg_attribute
WHERE attrelid = to_regclass(%s) AND attnum > 0 AND pg_column_is_updatable(attrelid, attnum, true) ORDER BY attnum DESC
"""


class IndirectAccess:
    """What the roles may do through one view or function."""

    def __init__(self, target: AccessTarget, tenants: Tenants, versions: Versions) -> None:
        self._tenants, self._subject, self._versions, self._writes = (
            tenants,
            target.subject,
            versions,
            target.new.writes,
        )
        self._tables = [table for table in tenants.tables if table.name in target.tables]
        before = tenants.setup.pair.before
        # The old schema's other ways to those tables.
        self._earlier = [each for each in before.all("function") if each.bare_name == target.subject.bare_name]
        self._earlier += [
            v for v in before.all("view") if {*versions[0].catalog.reach([v.name]).tables} & {*target.tables}
        ]
        self._privileges: dict[tuple[SchemaVersion, str, str], dict[Command, list[str]]] = {}
        self._has_run = self._has_marks = False
        self._needs_new_rows = not all(
            before.has("table", tenants.setup.pair.former_name(each)) for each in target.new.tables
        )

    @staticmethod
    def callers(target: AccessTarget, setup: RoleSetup, new: SchemaVersion) -> list[str]:
        """Without those that passed every policy already. And where a schema has no roles, anybody's right to call a
        function is only the server's default."""
        name = target.subject.name
        trusted = {each.name for each in setup.pair.before.all("role") if "BYPASSRLS" in each.definition.split()}
        roles = [role for role in setup.roles_for(target.tables) if role not in trusted]
        if target.subject.kind == "view":
            return [role for role in roles if privileges(new, role, name)]
        roles = [role for role in roles if role != setup.application or setup.assumed.intersection(target.tables)]
        return [role for role in roles if next(new.connection.execute(_MAY_CALL, {"role": role, "name": name}))[0]]

    def opening(self, roles: Sequence[str]) -> Opening | None:
        tenants, marker = self._tenants, CellMarker(self._tenants.generator, self._tables)
        for number, data in enumerate(tenants.data_sets(_DATA_SETS)):
            tenants.setup.deadline.check()
            rows = marker.marked(data, keys_too=number % 2 == 1)
            self._has_marks |= bool(rows.cells)
            with tenants.loaded(rows.data, self._versions) as sides:
                casts = (tenants.actors(role, rows.data, number) for role in roles)
                found = sides and next(
                    (it for each in casts for it in self._openings(each, each, rows, sides, number)), None
                )
            if found:
                return self._smallest(found, rows, number)
        return None

    def shortfalls(self) -> Iterator[str]:
        """One that also reads a new table may rightly refuse everybody while that is empty."""
        if not (self._has_run or self._needs_new_rows):
            yield f"The {self._subject} raised an error for every role and argument that was tried."
        elif not self._has_marks:
            tables = listed([table.name for table in self._tables])
            yield f"No column of {tables} can hold a value by which to tell whether the {self._subject} shows it."

    def _smallest(self, found: Opening, rows: MarkedRows, number: int) -> Opening:
        def again(opening: Opening, data: DataSet, sides: BothLoaded) -> Opening | None:
            return next(
                self._openings([opening.actor], opening.others, MarkedRows(data, rows.cells), sides, number), None
            )

        return self._tenants.smallest(found, self._versions, again)

    def _openings(
        self, actors: Sequence[Actor], others: Sequence[Actor], rows: MarkedRows, sides: BothLoaded, number: int
    ) -> Iterator[Opening]:
        old, new = sides
        statements = list(self._statements(new.version, self._subject, actors[0].role, rows.data, number))
        for actor in actors:
            known: tuple[set[str], Reached] | None = None
            for statement, writes in statements:
                if isinstance(output := new.read(actor, statement), psycopg.Error):
                    continue
                self._has_run = True
                seen = self._telling(marks_in(output) - marks_in([(statement, *actor.settings)]), rows)
                changed = _or_none(new.written(actor, statement, self._tables)) if writes else None
                if not (seen or changed) or not (
                    known := known or self._within_reach(old, actor, others[-1], rows, number)
                ):
                    continue
                if hidden := sorted(seen - known[0]):
                    table, column = rows.cells[hidden[0]]
                    ability = (
                        f"read {table.name}.{column} through the {self._subject}, in a row that was hidden from it"
                    )
                    yield Opening("SELECT", actor, others, statement, ability, rows.data)
                elif changed and (foreign := changed - known[1]):
                    ability = f"change or delete rows of {min(foreign)[0]} through the {self._subject}"
                    yield Opening("UPDATE", actor, others, statement, ability, rows.data)

    def _telling(self, marks: set[str], rows: MarkedRows) -> set[str]:
        """A function that returns a bare id, as a policy's helper does, shows nothing of a row."""
        known = marks & rows.cells.keys()
        return {mark for mark in known if self._subject.kind == "view" or not _AN_ID.search(rows.cells[mark][1])}

    def _within_reach(
        self, old: LoadedRows, actor: Actor, stranger: Actor, rows: MarkedRows, number: int
    ) -> tuple[set[str], Reached] | None:
        """The marks that the actor could read in any way, and the rows that it could write or that are its own."""
        marks, own = set[str](), Reached()
        for table in self._tenants.tables:
            held = self._held(old.version, actor.role, table.name)
            if readable := [name for name in held.get("SELECT", ()) if name in table.columns]:
                output = old.read(actor, f"SELECT {row_text(old.version, table, readable)} FROM {table.name}")
                if isinstance(output, psycopg.Error):
                    if output.sqlstate != "42501":
                        return None  # The application would not send these settings.
                    continue
                marks |= marks_in(output)
            if table in self._tables:
                own |= self._own_rows(old, actor, stranger, table, held, rows.data)
        for earlier in self._earlier:
            for statement, writes in self._statements(old.version, earlier, actor.role, rows.data, number):
                marks |= marks_in(_or_none(old.read(actor, statement)) or [])
                own |= (writes and _or_none(old.written(actor, statement, self._tables))) or Reached()
        return marks, own

    def _own_rows(
        self,
        old: LoadedRows,
        actor: Actor,
        stranger: Actor,
        table: Table,
        held: dict[Command, list[str]],
        data: DataSet,
    ) -> Reached:
        """Those that it could write, or could read where a stranger could not. Functions are meant to write these."""
        keyed = {name for key in table.keys for name in key}
        idle = [name for name in held.get("UPDATE", ()) if name in table.columns and name not in keyed]
        statements = [
            f"UPDATE {table.name} SET {name} = {name}"
            for name in (old.version.spelled(table, each) for each in idle[-1:])
        ]
        own = Reached()
        for statement in [*statements, *[f"DELETE FROM {table.name}"] * ("DELETE" in held)]:
            own |= _or_none(old.written(actor, statement, [table])) or Reached()
        query = f"SELECT tableoid || ctid::text FROM {table.name}"
        mine, anyones = ({place for (place,) in _or_none(old.read(each, query)) or []} for each in (actor, stranger))
        return own | Counter((table.name, old.places[table][place]) for place in mine - anyones)

    def _statements(
        self, on: SchemaVersion, subject: SchemaObject, role: str, data: DataSet, number: int
    ) -> Iterator[tuple[str, bool]]:
        """Each with whether it may write."""
        if subject.kind == "function":
            yield from ((call, self._writes) for call in self._calls(on, subject.name, data, Random(number)))
            return
        held = self._held(on, role, subject.name)
        if columns := held.get("SELECT"):
            yield f"SELECT {', '.join(map(_quoted, columns))} FROM {subject.name}", False
        updatable = [
            quoted
            for name, quoted in on.connection.execute(_UPDATABLE, [subject.name])
            if name in held.get("UPDATE", ())
        ]
        yield from ((f"UPDATE {subject.name} SET {name} = {name}", True) for name in updatable[:1])
        if "DELETE" in held:
            yield f"DELETE FROM {subject.name}", True

    def _calls(self, on: SchemaVersion, function: str, data: DataSet, random: Random) -> list[str]:
        _, is_procedure, oids, names = next(on.connection.execute(_SIGNATURE, [function]))
        types = [on.catalog.types.describe(oid).type for oid in oids]
        choices = [
            self._arguments(type_, name, data) for type_, name in zip(types, [*names, *[""] * len(types)], strict=False)
        ]
        calls = []
        for turn in range(_CALLS):
            values = [own[turn % len(own)] if len(types) == 1 else random.choice(own[: turn + 2]) for own in choices]
            arguments = ", ".join(f"{literal(value)}::{type_.name}" for value, type_ in zip(values, types, strict=True))
            calls.append(f"{'CALL' if is_procedure else 'SELECT'} {function.partition('(')[0]}({arguments})")
        return distinct(calls)

    def _arguments(self, type_: DataType, name: str, data: DataSet) -> list[Value]:
        """What the rows hold in columns of its type, above all in those named like it. A caller knows no secret."""
        if type_.family == "array":
            return [compose(type_, [value]) for value in self._arguments(type_.parts[0], name, data)]
        space = self._tenants.generator.space
        cells = [
            (column, value)
            for row in reversed(data.rows)
            for column, value in row.values.items()
            if value and row.table.columns[column].type.family == type_.family and not _UNGUESSABLE.search(column)
        ]
        cells.sort(key=lambda cell: (cell[0].lower() not in name.lower(), not space.is_compared(cell[0])))
        pool = candidates(type_, ColumnHints(space.hints.about({name.lower()})), 4, compose)
        return [*distinct([*distinct(value for _, value in cells)[:4], *pool.exact[:2], *pool.plain[:1]]), None]

    def _held(self, version: SchemaVersion, role: str, relation: str) -> dict[Command, list[str]]:
        if (key := (version, role, relation)) not in self._privileges:
            self._privileges[key] = privileges(version, role, relation)
        return self._privileges[key]


def _or_none(outcome: _Result | psycopg.Error) -> _Result | None:
    return None if isinstance(outcome, psycopg.Error) else outcome


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
