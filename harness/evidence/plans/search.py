"""Which statements outgrow what they replace, and what would mend them.

Growth is what counts: how a cost at production size compares with the same statement's on smaller tables. Nothing is
run or sampled, so the verdict is the same on every machine.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from harness.core.details import PlanDetails
from harness.core.plans import Mend, Plan
from harness.evidence.plans.planner import Planner
from harness.sql.parse import Parsed, Sql


@dataclass(frozen=True)
class Succession:
    """A statement of the patch, with all those of the base that it may stand for. Often that is itself."""

    after: Sql
    before: Sequence[Sql]


@dataclass
class Side:
    """The plans on one side. Tests may build tables of their own, so it can take several schemas to get them all."""

    next_planner: Callable[[Sequence[Sql]], Planner | None]
    """Given the statements that the planners so far refuse."""
    plans: dict[str, Plan] = field(default_factory=dict)
    planners: list[Planner] = field(default_factory=list)
    planned_by: dict[str, Planner] = field(default_factory=dict)

    def plan(self, statements: Iterable[Sql]) -> Mapping[str, Plan]:
        left, known = list(dict.fromkeys(statements)), iter(list(self.planners))
        while left := [each for each in left if each.text not in self.plans]:
            if not (planner := next(known, None) or self._open(left)):
                break
            found = planner.plan([each.text for each in left])
            self.plans |= found
            self.planned_by |= dict.fromkeys(found, planner)
        return self.plans

    def first_planner(self) -> Planner | None:
        return self.planners[0] if self.planners else self._open([])

    def _open(self, refused: Sequence[Sql]) -> Planner | None:
        if planner := self.next_planner(refused):
            self.planners.append(planner)
        return planner


def slower(successions: Sequence[Succession], base: Side, patch: Side) -> dict[int, tuple[Plan, Plan]]:
    """By position, the plans before and after of those that outgrow everything that they may stand for."""
    new = patch.plan(each.after for each in successions)
    growing = {at: each for at, each in enumerate(successions) if each.after.text in new and new[each.after.text].grows}
    old = base.plan(sql for each in growing.values() for sql in each.before)
    found = {}
    for at, each in growing.items():
        after = new[each.after.text]
        if all(sql.text in old and _is_slower(sql, old[sql.text], each.after, after) for sql in each.before):
            found[at] = max((old[sql.text] for sql in each.before), key=lambda plan: plan.cost), after
    return found


def explained(before: Plan, after: Plan, patch: Side) -> PlanDetails:
    """With the first index that mends it, and with the base's wording if that is still cheap on the new schema."""
    planner = patch.planned_by[after.statement]
    tried = (planner.try_mend(after, change) for change in planner.mends(after))
    mends = [mend for mend in [next((each for each in tried if each and after.outgrows(each.plan)), None)] if mend]
    if before.statement != after.statement:
        as_before = planner.plan([before.statement]).get(before.statement)
        mends += [Mend(plan=as_before)] if as_before and after.outgrows(as_before) else []
    return PlanDetails(before=before, after=after, mends=mends)


def _is_slower(old: Sql, before: Plan, new: Sql, after: Plan) -> bool:
    return after.outgrows(before) and (before.looks_up or not _narrows_a_list(old, new))


def _narrows_a_list(old: Sql, new: Sql) -> bool:
    """Whether a list of a table's first rows only gains a condition. It stays cheap unless few rows meet that."""
    was, now = _listing(old), _listing(new)
    return bool(was and now and old.tables == new.tables and was[0] == now[0] and was[1] < now[1])


def _listing(sql: Sql) -> tuple[list[str], set[str]] | None:
    """The order and the conditions of a query that has a limit, without their values."""
    scope = next((each for each in sql.generic.scopes if each.cuts), None) if isinstance(sql.generic, Parsed) else None
    return ([each.sql() for each in scope.order], {each.sql() for each in scope.conditions}) if scope else None
