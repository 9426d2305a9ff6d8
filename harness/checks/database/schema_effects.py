"""Which effects of a change to the schema nothing looks at. Only those that are listed here as seen can pass.

A rehearsal sees locks, lost values, failures on legal rows and broken callers. It does not see who may read a row,
which rows are let in, what new rows are given, or how a query is planned.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from harness.checks.account import BY_HAND
from harness.core.text import one_line
from harness.dialects.objects import Catalog, ObjectChange, ObjectKind, SchemaObject
from harness.languages.piece import UnexaminedReason
from harness.sql.parse import Sql, parse_any
from harness.sql.script import Statement

WITH_A_CASE = "Check it by hand. In a round, a case whose rows meet the migration examines it."

_ACCESS, _LETS_IN = "who may then read or write which rows", "which rows are then let in, or deleted with others"
_UNSEEN: dict[ObjectKind, str] = {
    "privileges on": _ACCESS, "policy": _ACCESS, "role": _ACCESS, "schema": _ACCESS,
    "constraint": _LETS_IN, "NOT NULL on": _LETS_IN, "type": _LETS_IN,
    "index": "which rows are then let in, or how queries are planned",
    "default of": "what new rows are then given", "sequence": "what new rows are then given",
    "type of": "how its values then sort, compare and print",
    "settings of": "who may then read it, or how long and by which key it keeps rows",
}  # fmt: skip
_CHANGES_OTHER_ROWS = re.compile(r"\bON (?:DELETE|UPDATE) (?:CASCADE|SET)\b")
# The catalog shows all that these do, or the rehearsal does, or they change nothing that lasts.
_SEEN_STATEMENT = re.compile(
    r"(?:CREATE|ALTER|DROP|RENAME|EXCHANGE|GRANT|REVOKE|COMMENT|DELETE|TRUNCATE|DO"
    r"|BEGIN|START|COMMIT|END|ROLLBACK|SAVEPOINT|RELEASE|SET|RESET|LOCK|USE"
    r"|ANALYZE|VACUUM|REINDEX|CLUSTER|REFRESH|OPTIMIZE)\b|\\|SELECT (?:PG_CATALOG \. )?(?:SET_CONFIG|PG_ADVISORY\w+) "
)
_UNSEEN_CLAUSE = re.compile(
    r"ALTER .*\b(?:RESTART|(?<! ON )UPDATE \S+ =|MODIFY COLUMN .* TTL|ADD CONSTRAINT .* ASSUME|PARTITION \S+ TO)\b"
)
_CODE_THAT_WRITES = re.compile(r"(?is)\b(?:INSERT\s+INTO|UPDATE\s.*?\bSET|MERGE\s+INTO|PERFORM|CALL|EXECUTE|setval)\b")


@dataclass(frozen=True)
class SchemaChange:
    before: Catalog
    after: Catalog
    is_rehearsed: bool
    """Whether migrations lead from the one to the other, within one database. Otherwise each was built afresh."""

    @property
    def changes(self) -> list[ObjectChange]:
        return self.before.changes_to(self.after)

    def unseen(self, compared: Collection[str]) -> Iterator[tuple[ObjectChange, UnexaminedReason]]:
        """`compared` names the views and functions whose two versions were run against each other."""
        for change in self.changes:
            if not (self._goes_with_its_owner(change) or self._is_seen(change, compared)):
                subject = change.subject
                what = _UNSEEN.get(subject.kind, "what that does")
                if subject.kind in ("table", "column"):
                    what = "what becomes of existing rows, since no migration was rehearsed"
                yield change, UnexaminedReason(f"It {change.verb}, and no check looks at {what}.", BY_HAND)

    def _goes_with_its_owner(self, change: ObjectChange) -> bool:
        """What comes with a new table or column can harm no existing row. What goes with an old one is lost with it."""
        subject, other = change.subject, self.before if change.after else self.after
        if change.before and change.after:
            return False
        if subject.kind in ("table", "column", "view", "function") or not subject.owner:
            return False
        if not any(other.has(kind, subject.owner) for kind in ("table", "view", "function")):
            # A new view or function can still show old rows to somebody new.
            exposes = subject.kind == "privileges on" and self.after.has("view", subject.owner)
            return not (change.after and (exposes or "SECURITY DEFINER" in subject.definition))
        absent = [column for column in subject.columns if not other.has("column", f"{subject.owner}.{column}")]
        return bool(absent)

    def _is_seen(self, change: ObjectChange, compared: Collection[str]) -> bool:
        before, after, kind = change.before, change.after, change.subject.kind
        if kind in ("constraint", "index"):
            is_kept = not before or any(self._replaces(each, before) for each in self.after.of(kind, before.owner))
            was_there = after and any(self._replaces(after, each) for each in self.before.of(kind, after.owner))
            return is_kept and bool(not after or was_there or not _CHANGES_OTHER_ROWS.search(after.definition))
        if not before:
            is_overload = kind == "function" and _bare(change.subject) in self._old_functions
            new = ("table", "column", "NOT NULL on", "view", "function", "sequence", "type", "enum value", "extension")
            return (kind in new and not is_overload) or (kind == "schema" and not change.subject.definition)
        if after and kind in ("view", "function"):
            return _bare(after) in compared
        return self.is_rehearsed and kind in ("table", "column", "view")

    def _replaces(self, new: SchemaObject, old: SchemaObject) -> bool:
        is_renamed = self.is_rehearsed and new.identity == old.identity
        # A unique index serves the same look-ups as a plain one.
        return is_renamed or new.definition in (old.definition, f"UNIQUE {old.definition}")

    @property
    def _old_functions(self) -> set[str]:
        return {_bare(each) for each in self.before.objects.values() if each.kind == "function"}

    def columns(self) -> set[str]:
        """The names of those that are added, removed or altered."""
        kinds = ("column", "NOT NULL on", "default of", "constraint", "index")
        return {column for change in self.changes if change.subject.kind in kinds for column in change.subject.columns}

    def columns_on_one_side(self) -> set[str]:
        one_sided = (change.subject for change in self.changes if not (change.before and change.after))
        return {column for subject in one_sided if subject.kind == "column" for column in subject.columns}

    def unseen_statements(self, statements: Iterable[Statement]) -> Iterator[tuple[Statement, UnexaminedReason]]:
        """Those whose effect is not in the catalog, such as the values that a backfill writes."""
        for statement in statements:
            outline = statement.outline(None if statement.outline(1) == "ALTER" else 5) + " "
            is_seen = statement.is_psql_command or (
                _SEEN_STATEMENT.match(outline) and not _UNSEEN_CLAUSE.match(outline)
            )
            if outline.startswith("DO ") and _CODE_THAT_WRITES.search(statement.text):
                is_seen = False
            if not (is_seen or self._only_fills_new_tables(parse_any(statement.text))):
                yield (
                    statement,
                    UnexaminedReason(f"No check looks at what `{one_line(statement.text, 80)}` writes.", WITH_A_CASE),
                )

    def _only_fills_new_tables(self, sql: Sql) -> bool:
        """With values of its own."""
        is_plain = sql.kind == "insert" and "select" not in sql.words
        return is_plain and not any(
            _bare(each) in sql.tables for each in self.before.objects.values() if each.kind == "table"
        )


def names(text: str, subject: SchemaObject) -> int:
    """How well a statement's words fit an object, for telling which statement changed it."""
    words = {token.identifier for token in parse_any(text).tokens}
    return len(words & set(re.findall(r"\w+", subject.name.lower())) - {"on", "of"})


def _bare(subject: SchemaObject) -> str:
    """Without its schema, quotes and arguments."""
    return subject.name.partition("(")[0].rpartition(".")[2].strip('"').lower()
