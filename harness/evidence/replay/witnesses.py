"""Turns what was seen on a scenario into the record that people read."""

from collections.abc import Mapping
from datetime import UTC, datetime

from harness.core.comparison import Grid
from harness.core.replay import CallWitness
from harness.dialects.objects import bare_name
from harness.evidence.generator.tables import Row, Table
from harness.evidence.replay.interfaces import RowStore
from harness.evidence.replay.messages import StoppedCall
from harness.evidence.replay.scenarios import Scenarios
from harness.evidence.replay.sides import Scenario

_FEW_COLUMNS, _MOST_COLUMNS = 5, 7
_DAY_SECONDS = 86_400


def call_witness(
    stop: StoppedCall, call: str, scenario: Scenario, scenarios: Scenarios, store: RowStore, seen: Mapping[str, object]
) -> CallWitness:
    rows, own = (scenarios.rows_of(each).by_table() for each in (scenario, scenarios.own))
    is_moved = abs(scenario.clock - scenarios.own.clock) > _DAY_SECONDS
    tables = [table for table in rows if table in scenarios.space.targets]
    named = [table for table in tables if bare_name(table.name) in scenarios.focus]
    varied = [table for table in tables if any(_is_generated(row, own.get(table, [])) for row in rows[table])]
    shown = named or varied or tables
    return CallWitness.model_validate(
        {
            "call": call or stop.call,
            "tables": [_grid(table, rows[table], own.get(table, []), scenarios) for table in tables],
            "background": [table.name for table in tables if table not in shown],
            "sql": store.script(
                {table.name: [row.values for row in rows[table]] for table in scenarios.space.pools if table in rows}
            ),
            "clock": f"{datetime.fromtimestamp(scenario.clock, UTC):%Y-%m-%d %H:%M} UTC" if is_moved else "",
            "is_generated": any(_is_generated(row, own.get(table, [])) for table in rows for row in rows[table]),
            **seen,
        }
    )


def _is_generated(row: Row, own: list[Row]) -> bool:
    return row.values not in [each.values for each in own]


def _grid(table: Table, rows: list[Row], own: list[Row], scenarios: Scenarios) -> Grid:
    """Its key, the columns that the change is about, those with values that are not the test's, and compared ones."""

    def interest(name: str) -> int:
        is_new = any(row.values[name] not in [each.values[name] for each in own] for row in rows)
        is_key = bool(table.keys) and name in table.keys[0]
        is_edited, is_named = (name.lower() in words for words in (scenarios.edited, scenarios.focus))
        return 12 * is_key + 4 * is_edited + 3 * is_new + 2 * scenarios.space.is_compared(name) + is_named

    ranked = sorted(table.columns, key=interest, reverse=True)
    chosen = ranked[:_FEW_COLUMNS] + [name for name in ranked[_FEW_COLUMNS:_MOST_COLUMNS] if interest(name) > 1]
    columns = [name for name in table.columns if name in chosen]
    left_out = [name for name in table.columns if name not in chosen]
    edited = [name for name in columns if name.lower() in scenarios.edited]
    picked = [row.pick(columns) for row in rows]
    return Grid(name=table.name, columns=columns, rows=picked, left_out=left_out, edited=edited)
