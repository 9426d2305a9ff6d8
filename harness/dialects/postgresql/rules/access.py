"""Existing rows that a role can read or write in a new schema, and could not in the old one.

Each role that the schema names tries every command on generated rows, as several users or tenants and as a stranger. A
wider policy or grant on an existing table is a hazard even if it is meant. A grant on a new table is none, and nor are
default privileges.

A new column holds its default and a new table is empty, so access that a backfill gives is not seen. A role named like
`anon` gets no claim but its role, and every other is taken to have a signed-in user. An object stays unexamined if no
row met its new policy, if a function builds its SQL as it runs, or if a role gains a membership that it must SET ROLE
to use.
"""

from collections.abc import Iterator, Sequence

import psycopg

from harness.core.rehearsal import Hazard
from harness.core.text import listed
from harness.dialects.objects import ObjectChange, RuleSearch, SchemaPair
from harness.dialects.postgresql.rules.indirect_access import IndirectAccess
from harness.dialects.postgresql.rules.roles import RoleSetup, member_of, prepared_roles
from harness.dialects.postgresql.rules.table_search import TableSearch, commands_at_stake
from harness.dialects.postgresql.rules.targets import AccessTarget, targets
from harness.dialects.postgresql.rules.tenants import Opening, Tenants, Versions
from harness.dialects.postgresql.rules.versions import SchemaVersion, connected, server_of
from harness.evidence.deadline import Deadline
from harness.sql.tokens import identifiers

_IN_EVERY_POLICY = "Keep the condition on the tenant or the user in each permissive policy, since a row needs only one."
_A_ROLE_OF_ITS_OWN = "Give the wider rights to a role of their own, which serves no user's requests."
_GRANT_LESS = "Grant only the tables, columns and commands that the role needs, or put a policy on the table first."
_SAFER_BY_CAUSE = {
    "security of": "Leave row-level security on and forced, and run maintenance as a role with BYPASSRLS.",
    **dict.fromkeys(("privileges on", "schema"), _GRANT_LESS),
    **dict.fromkeys(("role", "membership"), _A_ROLE_OF_ITS_OWN),
}
_SAFER_BY_TARGET = {
    "view": "Create the view WITH (security_invoker = true), or revoke it from that role.",
    "function": "Check the caller in the function, make it SECURITY INVOKER, or revoke it from that role and PUBLIC.",
}


def search_access(pair: SchemaPair, changes: Sequence[ObjectChange], deadline: Deadline, found: RuleSearch) -> None:
    with (
        connected(server_of(pair.old), pair.old.name, deadline) as old,
        connected(server_of(pair.new), pair.new.name, deadline) as new,
    ):
        concerned = list(targets(pair, changes, SchemaVersion(old), SchemaVersion(new)))
    found.shortfalls += _beyond_reach(pair, changes, concerned)
    if pair.new.server.is_private and (concerned := [each for each in concerned if each.tables]):
        with (
            prepared_roles(pair, deadline) as setup,
            connected(*setup.copies[2], deadline) as plain,
            setup.sessions() as versions,
        ):
            for target in concerned:
                deadline.check()
                (_search_table if target.is_table else _search_indirectly)(target, setup, plain, versions, found)
    found.examined += changes


def _beyond_reach(
    pair: SchemaPair, changes: Sequence[ObjectChange], concerned: Sequence[AccessTarget]
) -> Iterator[tuple[ObjectChange, str]]:
    for change in changes:
        member = pair.after.objects.get(("role", member_of(change.subject)))
        if not pair.new.server.is_private:
            yield change, "Roles and grants are not applied on a supplied server."
        elif change.after and change.after.kind == "membership" and member and "NOINHERIT" in member.definition:
            yield change, f"What {member.name} reaches after SET ROLE was not tried."
    for target in concerned:
        if target.subject.kind == "function" and "execute" in identifiers(target.subject.definition):
            reason = f"The {target.subject} builds its SQL as it runs, so what it reaches is not known."
            yield from ((cause, reason) for cause in target.causes if target.is_own(cause))


def _search_table(
    target: AccessTarget, setup: RoleSetup, plain: psycopg.Connection, versions: Versions, found: RuleSearch
) -> None:
    if not (at_stake := commands_at_stake(setup, target, versions)):
        return
    tenants = Tenants(setup, plain, target, versions, found)
    if target.tables[0] not in tenants.generator.space.tables:
        # A partition's rows are those of its table, and a finding on that says it all.
        is_told = any(cause in target.causes for cause, _ in found.hazards)
        reason = f"Access to the partition {target.subject.name} by its own name was not tried."
        found.shortfalls += [(cause, reason) for cause in target.causes if not is_told]
        return
    search = TableSearch(target, tenants, versions, at_stake)
    for cause, openings in search.openings():
        found.hazards.append((cause, _hazard(target, cause, openings, tenants)))
    found.shortfalls += [
        *search.shortfalls(),
        *((cause, reason) for reason in tenants.shortfalls() for cause in target.causes),
    ]


def _search_indirectly(
    target: AccessTarget, setup: RoleSetup, plain: psycopg.Connection, versions: Versions, found: RuleSearch
) -> None:
    is_told = any(cause in target.causes and hazard.table in target.tables for cause, hazard in found.hazards)
    if is_told or not (roles := IndirectAccess.callers(target, setup, versions[1])):
        return
    tenants = Tenants(setup, plain, target, versions, found)
    access = IndirectAccess(target, tenants, versions)
    if opening := access.opening(roles):
        cause = target.cause(opening.command, opening.actor.role)
        found.hazards.append((cause, _hazard(target, cause, [opening], tenants)))
    else:
        reasons = [*tenants.shortfalls()] or [*access.shortfalls()]
        found.shortfalls += [(cause, reason) for reason in reasons for cause in target.causes]


def _hazard(target: AccessTarget, cause: ObjectChange, openings: Sequence[Opening], tenants: Tenants) -> Hazard:
    setup, first = tenants.setup, openings[0]
    role = first.actor.role
    unset = ", without any setting," if first.is_unset else ""
    sentences = [f"{setup.label(role)}{unset} can now {first.ability}."]
    if commands := [str(each.command) for each in openings[1:] if each.actor.role == role]:
        sentences.append(f"It also gains {listed(commands)}.")
    if others := sorted({each.actor.role for each in openings} & {*setup.named} - {role}):
        sentences.append(f"Access widens for {listed(others)} too.")
    return Hazard(
        kind="access",
        line=1,
        table=target.subject.name,
        message=" ".join(sentences),
        rows=tenants.sql(row for row in first.data.rows if row is not first.inserted),
        caller=setup.readable(f"{first.actor.sql(tenants.becomes)}; {first.statement}"),
        safer=_SAFER_BY_TARGET.get(target.subject.kind) or _SAFER_BY_CAUSE.get(cause.subject.kind, _IN_EVERY_POLICY),
    )
