"""One run of the migrations, on one data set in a database of its own."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import DatabaseError

from harness.core.comparison import Cells
from harness.core.kinds import HazardKind
from harness.core.rehearsal import Hazard
from harness.core.text import listed, one_line
from harness.dialects.clickhouse.catalog import quote
from harness.dialects.clickhouse.rehearse.contents import DatabaseContents, TableDefinition, read_contents, read_values
from harness.dialects.clickhouse.schema import load_clickhouse_schema
from harness.dialects.clickhouse.server import ClickHouse, error_message
from harness.dialects.errors import SqlError, TimeLimitError
from harness.evidence.rehearse import safer
from harness.evidence.rehearse.search import Symptom
from harness.sql.files import SqlFile

WAITING = SqlFile("settings", "SET mutations_sync = 2, alter_sync = 2, async_insert = 0")
_EXPECTED = "querywright_expected"
_BLANK = re.compile(r"0?|nan|\[\]|\{\}|1970-01-01 .*|[0-]{36}")


@dataclass
class DataSetResult:
    filled: set[str]
    """The tables that had rows before."""
    symptoms: list[Symptom] = field(default_factory=list)
    error: SqlError | None = None
    notes: list[str] = field(default_factory=list)
    other_values: list[str] = field(default_factory=list)
    """Where a view's target does not hold what the view would make of the old rows."""


def run_on_rows(
    server: ClickHouse, schema: SqlFile, inserts: Sequence[str], files: Sequence[SqlFile], seconds: float
) -> DataSetResult:
    with server.scratch_database() as database, closing(server.client(database, seconds + 5)) as client:
        load_clickhouse_schema(server, database, [schema, WAITING, SqlFile("rows", ";\n".join(inserts))], seconds)
        before = read_contents(client)
        result, failing = DataSetResult(set(before.values)), set(_failing_views(client, before, before))
        try:
            load_clickhouse_schema(server, database, [WAITING, *files], seconds)
        except TimeLimitError:
            raise
        except SqlError as error:
            # A mutation's error wraps the one that matters.
            message = f"It fails on these legal rows: {one_line(error.cause.rpartition('DB::Exception: ')[2])}"
            return DataSetResult(
                result.filled, [_symptom("fails_on_data", None, None, message, safer.HANDLE_ROWS)], error
            )
        after = read_contents(client)
        removed = list(_removed_names(before, after))
        result.symptoms += [*removed, *lost_values(before, after)]
        result.symptoms += [each for each in _failing_views(client, before, after) if each not in failing]
        for view in after.relations.values():
            if view.target and not _is_unchanged(view, before):
                try:
                    _judge_backfill(client, view, before, after, result)
                except DatabaseError as error:
                    if error.code is None:  # Else the view fails on these rows, and so will the INSERTs below.
                        raise
        result.symptoms += _broken_inserts(client, inserts, {quote(each.hazard.table or "") for each in removed})
        return result


def _symptom(
    kind: HazardKind, table: str | None, column: str | None, message: str, way: str, caller: str = ""
) -> Symptom:
    """Its line is found later, among the statements that name its table and column."""
    hazard = Hazard(kind=kind, line=0, table=table, message=message, caller=caller, safer=way)
    return Symptom((kind, table, column), hazard)


def _removed_names(before: DatabaseContents, after: DatabaseContents) -> Iterator[Symptom]:
    """Nobody calls a materialized view that fills another table."""
    for name, old in before.relations.items():
        if old.target not in (None, name):
            continue
        new = after.relations.get(name)
        for column in [column for column in old.fields if column not in new.fields] if new else [None]:
            message = f"{'.'.join(filter(None, [name, column]))} is removed or renamed."
            caller = f"SELECT {quote(column) if column else '*'} FROM {quote(name)}"
            yield _symptom("breaks_callers", name, column, message, safer.REMOVED, caller)


def lost_values(before: DatabaseContents, after: DatabaseContents) -> Iterator[Symptom]:
    """A NULL that gets a value is no loss. Nor are values that another column has gained, all of them."""
    old, new = _counted(before), _counted(after)
    gains = [values - old.get(place, Counter()) for place, values in new.items()]
    lost: dict[str, list[tuple[str, str]]] = {}
    for (table, name), values in old.items():
        gone = values - new.get((table, name), Counter())
        if gone and not any(gone <= gain for gain in gains):
            lost.setdefault(table, []).append((name, next(iter(gone))))
    for table, ((name, value), *others) in lost.items():
        if table not in after.relations:  # One loss, whichever of its columns a data set has values in.
            message = f"The rows of {table} are destroyed, such as one whose {name} is {one_line(repr(value), 60)}."
            yield _symptom("data_loss", table, None, message, safer.DROPPED)
            continue
        more = f" Values of {listed([other for other, _ in others])} are lost too." if others else ""
        message = f"{table}.{name} held {one_line(repr(value), 60)}, which is lost or changed.{more}"
        yield _symptom("data_loss", table, name, message, safer.KEEP_VALUES)


def _counted(contents: DatabaseContents) -> dict[tuple[str, str], Counter[str]]:
    return {
        (table, name): Counter(cell for cell in cells if cell is not None)
        for table, columns in contents.values.items()
        for name, cells in columns.items()
    }


def _failing_views(client: Client, before: DatabaseContents, after: DatabaseContents) -> Iterator[Symptom]:
    for name, view in before.relations.items():
        # A view with parameters has no columns, and cannot be read without values.
        if view.engine == "View" and view.fields and name in after.relations:
            yield from _refusal(client, name, f"SELECT * FROM {quote(name)} LIMIT 1")


def _broken_inserts(client: Client, inserts: Sequence[str], reported: set[str]) -> Iterator[Symptom]:
    for insert in inserts:
        if (table := insert.removeprefix("INSERT INTO ").partition(" (")[0]) not in reported:
            yield from _refusal(client, table, insert)


def _refusal(client: Client, table: str, statement: str) -> Iterator[Symptom]:
    try:
        client.command(statement)
    except DatabaseError as error:
        if error.code is None:  # No answer is no refusal.
            raise
        cause = one_line(error_message(error).replace(f"{client.database}.", ""))
        message = f"A statement on {table} that worked before now fails: {cause}"
        yield _symptom("breaks_callers", table, None, message, safer.KEEP_WORKING, statement)


def _is_unchanged(view: TableDefinition, before: DatabaseContents) -> bool:
    old = before.relations.get(view.name)
    return old is not None and (old.select, old.target) == (view.select, view.target)


def _judge_backfill(
    client: Client, view: TableDefinition, before: DatabaseContents, after: DatabaseContents, result: DataSetResult
) -> None:
    """Compare the view's target with a table like it, which gets what the view makes of the old rows."""
    target = after.relations.get(view.target or "")
    if not target or not target.storage:
        return
    made = {name for name, *_ in client.query(f"DESCRIBE ({view.select})").result_rows}
    columns = [name for name in target.written if name in made]
    names = ", ".join(map(quote, columns))
    client.command(f"CREATE OR REPLACE TABLE {_EXPECTED} AS {quote(target.storage)}")
    client.command(f"INSERT INTO {_EXPECTED} ({names}) SELECT {names} FROM ({view.select}) SETTINGS final = 1")
    if not (expected := read_values(client, _EXPECTED, target, columns)):
        return
    held, old = after.values.get(target.name, {}), before.relations.get(target.name)
    key = [name for name in columns if target.fields[name].in_key]
    new = [name for name in columns if held and not (old and name in old.fields)]
    blank = next((name for name in new if _is_blank(held[name]) and not _is_blank(expected[name])), None)
    if not held or _distinct(held, key) < _distinct(expected, key) or blank:
        message = f"{view.name} sees only new rows, so {target.name} lacks {blank or 'the rows'} for these old ones."
        result.symptoms.append(_symptom("missing_backfill", view.name, None, message, safer.BACKFILL))
        return
    if differing := [name for name in columns if Counter(held[name]) != Counter(expected[name])]:
        result.other_values.append(
            f"For old rows, {target.name} holds other values in {listed(differing)} than {view.name} would compute."
        )
    if new:
        result.notes.append(
            f"{target.name} was backfilled from sources that still had all their rows. "
            "Where old rows are deleted or expire, it will lack their history."
        )


def _distinct(values: Mapping[str, Cells], key: list[str]) -> int:
    return len(set(zip(*(values[name] for name in key), strict=True)))


def _is_blank(cells: Cells) -> bool:
    return all(cell is None or _BLANK.fullmatch(cell) for cell in cells)
