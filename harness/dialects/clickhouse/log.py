"""Records what a ClickHouse server was sent, without what its client adds."""

from collections.abc import Mapping
from pathlib import Path

from harness.dialects.statements import Received, log_statement

# What clickhouse-connect sends on connecting says nothing about the code that connected.
_HANDSHAKE = ("SELECT version(), timezone()", "SELECT name, value, readonly FROM system.settings", "SELECT 1 AS check")


def record(log: Path, text: str, database: str = "", values: Mapping[str, str] | None = None) -> None:
    if not text.startswith(_HANDSHAKE):
        text = text.removesuffix("\n FORMAT Native")
        log_statement(log, Received("clickhouse", text, database=database, values=values or {}))
