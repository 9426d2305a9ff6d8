"""Whether the down migrations lead back to the base's schema. They run on the schema's own rows, and on no others."""

from collections.abc import Iterator, Sequence

from harness.checks.account import BY_HAND, Claim, Examined, Unexamined
from harness.core.errors import QuerywrightError
from harness.core.text import listed, one_line
from harness.dialects.database import Database
from harness.dialects.objects import Catalog
from harness.dialects.registry import dialect_of
from harness.languages.piece import Piece, UnexaminedReason
from harness.sql.files import SqlFile
from harness.sql.script import split_statements

_KEEPS_ROWS = ("CREATE", "ALTER", "DROP", "COMMENT", "GRANT", "REVOKE", "BEGIN", "START", "COMMIT", "SET", "LOCK")


def check_ways_back(ways: Sequence[tuple[Piece, SqlFile | str]], migrated: Database, base: Catalog) -> Iterator[Claim]:
    """`ways` is in the order of the migrations. The database is used up."""
    problem = _problem([way for _, way in ways], migrated, base) if ways else None
    for piece, _ in ways:
        if problem:
            yield Unexamined(
                piece, UnexaminedReason(f"The way back is not known to work: {problem.rstrip('.')}.", BY_HAND)
            )
        else:
            yield Examined(piece, "The way back gives the base's schema again.")


def _problem(ways: Sequence[SqlFile | str], migrated: Database, base: Catalog) -> str | None:
    if lack := next((way for way in ways if isinstance(way, str)), None):
        return one_line(lack)
    if not (dialect := dialect_of(migrated.engine)).copies_databases:
        return f"on {dialect.title} it is not run"
    files = [way for way in reversed(ways) if isinstance(way, SqlFile)]
    for statement in (each for file in files for each in split_statements(file.text)):
        if statement.outline(1) not in _KEEPS_ROWS:
            return f"no check looks at what `{one_line(statement.text, 80)}` does to rows"
    forward = migrated.catalog()
    try:
        migrated.load(files, deployed=False)
    except QuerywrightError as error:
        return one_line(str(error))
    back = migrated.catalog()
    if left := [f"{each.subject} {each.verb}" for each in base.changes_to(back) if each.subject.kind != "role"]:
        return f"after it, {listed(left, 3)}"
    # A column that is dropped and added again looks the same, and is empty.
    kept = (each for key, each in forward.objects.items() if each.kind == "column" and key in back.objects)
    emptied = [each.name for each in kept if back.objects[each.kind, each.name].identity != each.identity]
    return f"it drops {listed(emptied, 3)} and adds it again" if emptied else None
