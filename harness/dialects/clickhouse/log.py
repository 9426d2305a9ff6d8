"""Records what a ClickHouse server was sent, without what its client adds."""

import re
from collections.abc import Mapping
from pathlib import Path

from harness.dialects.statements import Received, log_statement

# What clickhouse-connect sends on connecting says nothing about the code that connected.
_HANDSHAKE = ("SELECT version(), timezone()", "SELECT name, value, readonly FROM system.settings", "SELECT 1 AS check")
UNLOGGED_SESSION = "querywright-unlogged"
"""In which replay loads and reads rows, beside the code whose statements it looks at."""


def record(log: Path, text: str, database: str, parameters: Mapping[str, str]) -> None:
    if not text.startswith(_HANDSHAKE):
        text = text.removesuffix("\n FORMAT Native")
        values = {name: "NULL" if value == r"\N" else string_literal(value) for name, value in parameters.items()}
        log_statement(log, Received("clickhouse", text, database=database, values=values))


def string_literal(text: str) -> str:
    """clickhouse-connect has this too, but is too slow to import at each start."""
    return "'" + re.sub(r"[\\']", r"\\\g<0>", text) + "'"
