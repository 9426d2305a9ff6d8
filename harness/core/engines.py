"""The database engines. Apart from the records, so that the embedded ClickHouse's process need not import pydantic."""

from typing import Literal

Engine = Literal["postgresql", "clickhouse"]
