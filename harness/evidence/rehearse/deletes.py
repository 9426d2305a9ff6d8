"""What deleting a row does to one that refers to it, and when a change to that is a hazard.

A new CASCADE or SET NULL on an existing column is one. A new column's own cascade is not, and nor is SET NULL in place
of a cascade. Of the cascades that an ORM carries out, only Django's are tried.
"""

from typing import Literal

from harness.core.rehearsal import Hazard

DeleteEffect = Literal["is refused", "leaves", "detaches", "deletes"]

_FORMERLY: dict[DeleteEffect, str] = {
    "is refused": "it was refused",
    "leaves": "it left them alone",
    "detaches": "it detached them",
}
_SAFER = "Keep the old action, and delete or detach the dependent rows in the code that means to."


def wider_delete(
    before: DeleteEffect, after: DeleteEffect, parent: str, child: str, rows: str, delete: str
) -> Hazard | None:
    if before in (after, "deletes") or after in ("is refused", "leaves"):
        return None
    message = f"A delete from {parent} now {after} rows of {child}, where {_FORMERLY[before]}."
    return Hazard(kind="integrity", line=1, table=child, message=message, rows=rows, caller=delete, safer=_SAFER)
