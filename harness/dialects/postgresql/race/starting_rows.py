"""Generated rows for a race to start from, on top of the schema's own."""

import itertools
from dataclasses import dataclass

from harness.dialects.postgresql.copies import copy_of
from harness.dialects.postgresql.generator import PostgresGenerator
from harness.dialects.postgresql.server import Postgres
from harness.dialects.postgresql.session import limit_statements
from harness.evidence.deadline import Deadline

_DRAFTS = 40
_DATA_SETS = 10
_FEW_ROWS = 16


@dataclass(frozen=True)
class StartingRows:
    usual: list[str]
    """The SQL that loads each, smallest first."""
    spare: list[str]
    """For statements that the usual ones leave without a row."""
    unfilled: dict[str, str]


def generated_starts(server: Postgres, database: str, hints: list[str], deadline: Deadline) -> StartingRows:
    with copy_of(server, database) as copy, server.connect(copy) as connection:
        limit_statements(connection, deadline.statement_seconds)
        generator, drafts = PostgresGenerator(connection, hints=hints), []
        for data in itertools.islice(generator.data_sets(), _DRAFTS):
            deadline.check()
            drafts.append(data)
    sizes = {generator.sql(data): len(data) for data in sorted(drafts, key=len) if data.rows}
    # A table with many ancestors has no data set of few rows.
    most = max(_FEW_ROWS, 2 * min(sizes.values(), default=0))
    small = [load for load, size in sizes.items() if size <= most]
    usual = small[:: len(small) // _DATA_SETS + 1]
    return StartingRows(usual, [load for load in sizes if load not in usual], generator.unfilled())
