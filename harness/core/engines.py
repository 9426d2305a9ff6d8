"""The databases' names. Apart from the records, so that the embedded ClickHouse's process need not import pydantic."""

from typing import Literal, get_args

Engine = Literal["postgresql", "clickhouse"]
"""Each is the name of a folder in `harness/dialects`."""
ENGINES: tuple[Engine, ...] = get_args(Engine)
DEFAULT_ENGINE = ENGINES[0]
"""What is meant where nothing names a database, as in DATABASE_HOST or in plain SQL."""
