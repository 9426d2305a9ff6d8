"""Every risk that a statement's text suggests."""

from collections.abc import Collection, Iterator

from harness.evidence.risks.fan_out import suspect_fan_out
from harness.evidence.risks.not_in import suspect_not_in
from harness.evidence.risks.paging import suspect_paging
from harness.evidence.risks.suspicion import Suspicion
from harness.evidence.risks.unmerged import suspect_unmerged
from harness.sql.parse import Parsed


def suspicions(
    statement: Parsed, name: str, replacing: Collection[str], *, has_values: bool = False
) -> Iterator[Suspicion]:
    """`name` is of what holds it, and `replacing` has the tables that keep old versions of their rows.

    `has_values` says that it was seen on a server, with one call's values in place of its parameters.
    """
    yield from suspect_not_in(statement)
    yield from suspect_fan_out(statement)
    yield from suspect_unmerged(statement, replacing)
    yield from suspect_paging(statement, name, has_values=has_values)
