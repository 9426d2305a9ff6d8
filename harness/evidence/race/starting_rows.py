"""The rows that a race starts from: the schema's own, and generated ones if it has none where they matter."""

import itertools
from collections.abc import Generator, Sequence

from harness.databases.copies import copy_of
from harness.databases.postgres import Postgres
from harness.evidence.generator import PostgresCatalog, PostgresGenerator
from harness.evidence.hints import script_hints
from harness.evidence.race.client import Script

_DRAFTS = 40
_DATA_SETS = 10
_MOST_ROWS = 16


def starting_rows(server: Postgres, database: str, scripts: Sequence[Script]) -> Generator[str]:
    """The SQL that loads each start, smallest first. The first is empty."""
    yield ""
    hints = script_hints(statement for script in scripts for statement in script.statements)
    with server.connect(database) as connection:
        tables = PostgresCatalog(connection).reach(hints).tables
        if not tables or any(connection.execute(f"SELECT FROM {name} LIMIT 1".encode()).rowcount for name in tables):
            return
    with copy_of(server, database) as copy, server.connect(copy) as connection:
        generator = PostgresGenerator(connection, hints=hints)
        drafts = itertools.islice(generator.data_sets(), _DRAFTS)
        small = sorted((data for data in drafts if 0 < len(data) <= _MOST_ROWS), key=len)
        loads = list(dict.fromkeys(map(generator.sql, small)))
    yield from loads[:: len(loads) // _DATA_SETS + 1]
