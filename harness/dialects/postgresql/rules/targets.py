"""The tables, views and functions to which a change may alter access, and which change is to blame for what."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.dialects.objects import ObjectChange, SchemaObject, SchemaPair, bare_name
from harness.dialects.postgresql.catalog import PostgresDependencies
from harness.dialects.postgresql.rules.roles import COMMANDS, POLICY_COMMANDS, Command, member_of
from harness.dialects.postgresql.rules.versions import SchemaVersion
from harness.sql.tokens import identifiers

_POLICIES = """
SELECT expression
FROM pg_policy, unnest(ARRAY[pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)]) expression
WHERE polrelid = ANY (%s::regclass[]) AND expression IS NOT NULL ORDER BY polrelid, polname
"""
_AS_ITS_CALLER = tuple(f"security_invoker={value}" for value in ("true", "on", "1", "yes"))


@dataclass(frozen=True)
class AccessTarget:
    subject: SchemaObject
    tables: list[str]
    """The existing tables that it is or reads, by their old names."""
    old: PostgresDependencies
    new: PostgresDependencies
    """What decides who sees what through it: its SQL, and the policies of all that it reads."""
    causes: list[ObjectChange]

    def is_own(self, change: ObjectChange) -> bool:
        return change.subject.owner in ([self.subject.name, *self.tables] if self.is_table else [self.subject.name])

    @property
    def is_table(self) -> bool:
        return self.subject.kind == "table"

    def affected_commands(self) -> set[Command]:
        """Of a table, those whose policies may decide otherwise now."""
        # A policy that reads its own table brings in the policies for reading.
        is_recursive = any({self.subject.bare_name, "select"} <= identifiers(text) for text in self.new.texts)
        own = (_commands(each) if self.is_own(each) and not is_recursive else COMMANDS[:4] for each in self.causes)
        return {command for commands in own for command in commands}

    def new_policies(self, command: Command | None = None) -> list[ObjectChange]:
        """The table's permissive policies that are added or altered."""
        own = (each for each in self.causes if each.after and self.is_own(each) and _is_permissive(each.after))
        return [each for each in own if not command or command in _commands(each)]

    def cause(self, command: Command, role: str) -> ObjectChange:
        """Where no new policy is to blame."""

        def blame(change: ObjectChange) -> tuple[bool, ...]:
            subject, is_own = change.subject, self.is_own(change)
            if subject.kind == "policy":
                was_a_limit = bool(change.before and not _is_permissive(change.before))
                return is_own and was_a_limit and command in _commands(change), False, not is_own
            if subject.kind in ("role", "membership"):
                return member_of(subject) == role, False, False
            is_granted = subject.kind == "privileges on" and any(
                f"{name}=" in subject.definition for name in (role, "")
            )
            fits = is_own and (is_granted or subject.kind != "privileges on")
            return fits, fits and subject.kind != "privileges on", subject.kind == "function"

        return max(self.causes, key=blame)


def targets(
    pair: SchemaPair, changes: Sequence[ObjectChange], old: SchemaVersion, new: SchemaVersion
) -> Iterator[AccessTarget]:
    """Tables come first."""
    secured = {each.owner for catalog in (pair.before, pair.after) for each in catalog.all("policy")}
    for subject in pair.after.all("table"):
        if pair.before.has("table", name := pair.former_name(subject.name)):
            before, after = (
                _rules(version, each) if each in secured else PostgresDependencies([each], texts=[each])
                for version, each in ((old, name), (new, subject.name))
            )
            if causes := _causes(changes, subject, before, after):
                yield AccessTarget(subject, [name], before, after, causes)
    for subject in (
        each for kind in ("view", "function") for each in pair.after.all(kind) if _runs_as_its_owner(pair, each)
    ):
        name = subject.name.partition("(")[0]
        before, after = _rules(old, name), _rules(new, name)
        # Whatever a change to a table's grants or policies opens is found on that table.
        causes = [c for c in _causes(changes, subject, before, after) if not pair.after.has("table", c.subject.owner)]
        if causes:
            read = map(pair.former_name, new.catalog.reach([name]).tables)
            yield AccessTarget(
                subject, [each for each in read if pair.before.has("table", each)], before, after, causes
            )


def _runs_as_its_owner(pair: SchemaPair, subject: SchemaObject) -> bool:
    """Any other view or function can do only what its caller can. A trigger's function has no caller."""
    security, settings = (pair.after.objects[kind, subject.name].definition for kind in ("security of", "settings of"))
    if subject.kind == "view":
        return not any(option in security.lower() for option in _AS_ITS_CALLER)
    return "SECURITY DEFINER" in security and not settings.endswith("trigger")


def _rules(version: SchemaVersion, name: str) -> PostgresDependencies:
    texts = [name]
    while True:
        reach = version.catalog.reach(texts)
        if not (
            more := [text for (text,) in version.connection.execute(_POLICIES, [reach.tables]) if text not in texts]
        ):
            return reach
        texts += more


def _causes(changes: Sequence[ObjectChange], subject: SchemaObject, *rules: PostgresDependencies) -> list[ObjectChange]:
    words = identifiers("\n".join(text for each in rules for text in each.texts))

    def concerns(changed: SchemaObject) -> bool:
        if changed.kind == "schema":
            return changed.name.lower() in words or (changed.name == "public" and "." not in subject.name)
        return changed.kind in ("role", "membership") or bare_name(changed.owner) in words

    return [each for each in changes if concerns(each.subject)]


def _is_permissive(subject: SchemaObject) -> bool:
    return subject.kind == "policy" and subject.definition.split(", ")[1] == "t"


def _commands(change: ObjectChange) -> Sequence[Command]:
    """Those on whose policies a change to something of a table's own bears."""
    if change.subject.kind != "policy":
        return () if change.subject.kind == "privileges on" else COMMANDS[:4]
    versions = filter(None, (change.before, change.after))
    return [command for each in versions for command in POLICY_COMMANDS[each.definition[0]]]
