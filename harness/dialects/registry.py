"""Finds a database's folder by its name, and imports it on first use."""

import importlib
from collections.abc import Iterable

from harness.core.engines import DEFAULT_ENGINE, ENGINES, Engine
from harness.dialects.dialect import Dialect


def dialect_of(engine: Engine) -> Dialect:
    dialect: Dialect = importlib.import_module(f"harness.dialects.{engine}.dialect").DIALECT
    return dialect


def dialects(engines: Iterable[Engine] = ENGINES) -> list[Dialect]:
    return [dialect_of(engine) for engine in engines]


def engine_of_sql(texts: Iterable[str]) -> Engine:
    """The database that a schema is written for."""
    signs = {each.engine: each.signs.sql for each in dialects() if each.signs.sql}
    return next((engine for text in texts for engine, sign in signs.items() if sign.search(text)), DEFAULT_ENGINE)
