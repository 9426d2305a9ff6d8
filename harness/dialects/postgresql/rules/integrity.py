"""Rows that the old schema refuses and the new one takes, and deletes that now reach other rows.

A dropped or weaker key, check, NOT NULL, exclusion or domain is a hazard, and so is an enum that becomes free text. A
rule that is replaced by its equal or a stricter one is none, also as NOT VALID or DEFERRABLE. A constraint stays
unexamined if no generated row broke its old version.
"""

import re
from collections.abc import Sequence

import psycopg

from harness.core.rehearsal import Hazard
from harness.dialects.objects import ObjectChange, RuleSearch, SchemaObject, SchemaPair
from harness.dialects.postgresql.copies import copy_of
from harness.dialects.postgresql.generator import PostgresGenerator
from harness.dialects.postgresql.rules.deletes import delete_hazard
from harness.dialects.postgresql.rules.offenders import offenders
from harness.dialects.postgresql.rules.plain_rows import NotShown, ancestors, load_on_both, two_rows
from harness.dialects.postgresql.rules.versions import AS_AT_COMMIT, SchemaVersion, connected, server_of
from harness.dialects.postgresql.session import server_message
from harness.evidence.deadline import Deadline
from harness.evidence.generator.tables import Row

_REFUSALS = ("23", "22P02")  # A constraint's, and an enum's.
_LIST = re.compile(r"= ANY \(\(?ARRAY\[[^\]]*\]")
_LENGTH = re.compile(r"(length\([^<>=]*\) <=?) \d+")
_FOREIGN_KEY = re.compile(r"FOREIGN KEY .*? REFERENCES (.+?)\(")
_SAFER = "Keep the rule, or add its replacement in the same migration. Code may count on the refusal."


def search_integrity(pair: SchemaPair, changes: Sequence[ObjectChange], deadline: Deadline, found: RuleSearch) -> None:
    old, new = server_of(pair.old), server_of(pair.new)
    with (
        copy_of(old, pair.old.name) as old_copy,
        copy_of(new, pair.new.name) as new_copy,
        connected(old, old_copy, deadline) as before,
        connected(new, new_copy, deadline) as after,
    ):
        # A key and the index behind it refuse the same rows, and the key is what the patch names.
        changes = sorted(changes, key=lambda each: each.subject.kind == "index")
        search = _IntegritySearch(
            pair, changes, (SchemaVersion(before), SchemaVersion(after, pair.renames)), deadline, found
        )
        for change in changes:
            deadline.check()
            try:
                search.examine(change)
            except NotShown as reason:
                found.shortfalls.append((change, str(reason)))
            found.examined.append(change)


class _IntegritySearch:
    def __init__(
        self,
        pair: SchemaPair,
        changes: Sequence[ObjectChange],
        versions: tuple[SchemaVersion, SchemaVersion],
        deadline: Deadline,
        found: RuleSearch,
    ) -> None:
        self._pair, self._changes, self._deadline, self._found = pair, changes, deadline, found
        self._old, self._new = versions
        self._excused = {_name(each.before) for each in changes if each.before and self._is_widened(each.before)}
        self._reported: set[tuple[str | None, ...]] = set()

    def examine(self, change: ObjectChange) -> None:
        before, after = change.before, change.after
        if (
            before and not self._is_widened(before) and not self._goes_with_its_parent(before)
        ) or change.subject.kind == "trigger":
            for table, columns in self._guarded(before or change.subject):
                self._try_rows(change, table, columns)
        if after and (parent := _FOREIGN_KEY.match(after.definition)):
            if re.search(r" ON DELETE (?:CASCADE|SET)\b", after.definition):
                self._found.data_sets += 1
                hazard = delete_hazard(self._pair, after, parent[1], self._old, self._new)
                self._found.hazards += [(change, hazard)] if hazard else []
            if " ON UPDATE SET " in after.definition:
                raise NotShown("What an update of the key then sets in other rows was not tried.")

    def _guarded(self, rule: SchemaObject) -> list[tuple[str, frozenset[str]]]:
        """The tables and columns that a rule is about."""
        before = self._pair.before
        if rule.kind == "type":
            typed = (each for each in before.all("column") if each.definition == rule.name and self._pair.keeps(each))
            return [(each.owner, each.columns) for each in typed][:1]
        if rule.kind != "trigger":
            return [(rule.owner, rule.columns)]
        if keys := [each for each in before.of("constraint", rule.owner) if _FOREIGN_KEY.match(each.definition)]:
            return [(rule.owner, each.columns) for each in keys]
        raise NotShown("What a delete now leaves behind in other tables was not tried.")

    def _successors(self, rule: SchemaObject) -> list[SchemaObject]:
        owner = self._pair.renames.get(rule.owner, rule.owner)
        return [each for kind in ("constraint", "index") for each in self._pair.after.of(kind, owner)]

    def _is_widened(self, rule: SchemaObject) -> bool:
        """A column's list of values or its length grows. That is no more a hazard than in an enum or a varchar."""
        if len(rule.columns) > 1 or "CHECK" not in rule.definition:
            return False
        later = [self._pair.after.objects.get(("type", rule.name))] if rule.kind == "type" else self._successors(rule)
        return any(each and _outline(each.definition) == _outline(rule.definition) for each in later)

    def _goes_with_its_parent(self, rule: SchemaObject) -> bool:
        parent = _FOREIGN_KEY.match(rule.definition)
        return bool(parent and not self._pair.after.has("table", self._pair.renames.get(parent[1], parent[1])))

    def _try_rows(self, change: ObjectChange, name: str, columns: frozenset[str]) -> None:
        rules = [each.definition for each in (change.before, change.after) if each]
        rules += [each.definition for each in self._successors(change.subject) if each.columns & columns]
        generator = PostgresGenerator(self._old.connection, [name], rules)
        try:
            sample = two_rows(generator)
        except NotShown:
            for version in (self._old, self._new):
                version.disable_triggers(generator.tables)
            sample = two_rows(generator := PostgresGenerator(self._old.connection, [name], rules))
        is_key, has_refused = change.subject.definition.startswith(("UNIQUE", "PRIMARY KEY", "EXCLUDE")), False
        with self._old.rolled_back(), self._new.rolled_back():
            load_on_both(sample.parents.rows, generator.tables, self._old, self._new)
            if error := _refusal(self._new, [sample.first]):
                raise NotShown(f"The new schema takes no plain row of {name}: {server_message(error)}.")
            for rows in offenders(sample, columns, rules, is_key=is_key):
                self._deadline.check()
                self._found.data_sets += 1
                if not (error := _refusal(self._old, rows)) or not (error.sqlstate or "").startswith(_REFUSALS):
                    continue
                has_refused = True
                if (
                    error.diag.constraint_name in self._excused
                    or _refusal(self._new, rows)
                    or _refusal(self._old, rows[:-1])
                ):
                    continue
                first = self._old.inserts([*ancestors(rows, sample.parents), *rows[:-1]], generator.tables)
                if _name(self._report(change, error, first, rows[-1]).subject) == _name(change.subject):
                    return
        if not has_refused:
            raise NotShown("No row was found that the old rule refuses.")

    def _report(self, change: ObjectChange, error: psycopg.Error, first: str, row: Row) -> ObjectChange:
        """Returns the cause, since a row that is made for one rule may break another that is gone too."""
        table, seen = row.table.name, error.diag
        cause = next((each for each in self._changes if _has_raised(each.subject, error, table)), change)
        if (
            key := (seen.table_name, seen.constraint_name, seen.column_name, seen.message_primary)
        ) not in self._reported:
            self._reported.add(key)
            message = f"{table} now takes a row that it refused: {seen.message_primary}."
            insert = self._new.inserts([row], [row.table]).rstrip(";\n")
            hazard = Hazard(
                kind="integrity", line=1, table=table, message=message, rows=first, caller=insert, safer=_SAFER
            )
            self._found.hazards.append((cause, hazard))
        return cause


def _refusal(version: SchemaVersion, rows: Sequence[Row]) -> psycopg.Error | None:
    inserts = (version.inserts([row], [row.table], may_replace=row is rows[0]) for row in rows)
    outcome = version.tried("".join(inserts) + AS_AT_COMMIT)
    return outcome if isinstance(outcome, psycopg.Error) else None


def _name(rule: SchemaObject) -> str:
    """As the server gives it in an error."""
    if rule.kind == "constraint":
        return rule.name.removesuffix(f" on {rule.owner}")
    return rule.name.rpartition(".")[2].strip('"')


def _has_raised(rule: SchemaObject, error: psycopg.Error, table: str) -> bool:
    raised = error.diag.column_name if rule.kind == "NOT NULL on" else error.diag.constraint_name
    return rule.owner == table and _name(rule) == raised


def _outline(check: str) -> str:
    return _LENGTH.sub(r"\1", _LIST.sub("IN", check))
