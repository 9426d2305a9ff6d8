"""What one comparison costs on a schema of 500 tables, as a multiple of its cost on 5, once both are loaded."""

import statistics
import time
from contextlib import ExitStack

from harness.core.settings import Settings
from harness.dialects.postgresql.schema import load_postgres_schema
from harness.dialects.registry import dialect_of
from harness.evidence.compare.entry import compare
from harness.evidence.compare.queries import QuerySource
from harness.sql.files import SqlFile

BEFORE = "SELECT p.id, sum(c.amount) FROM t1 p JOIN t2 c ON c.parent_id = p.id GROUP BY p.id"
AFTERS = {"differing": BEFORE.replace("sum(", "sum(DISTINCT "), "same": BEFORE.replace("JOIN", "INNER JOIN")}
ROUNDS = 5


def schema(tables: int) -> str:
    """A binary tree of foreign keys."""
    return "".join(
        f"CREATE TABLE t{n} (id serial PRIMARY KEY, parent_id int REFERENCES t{max(n // 2, 1)}, name text UNIQUE, "
        "amount numeric(10, 2) CHECK (amount >= 0));\n"
        for n in range(1, tables + 1)
    )


def main() -> None:
    with dialect_of("postgresql").open_server(Settings.load()) as server, ExitStack() as stack:
        databases = {size: stack.enter_context(server.scratch_database()) for size in (5, 500)}
        for size, database in databases.items():
            load_postgres_schema(server, database, [SqlFile("schema", schema(size))])
        for name, after in AFTERS.items():
            times: dict[int, list[float]] = {size: [] for size in databases}
            for _ in range(ROUNDS):
                for size, database in databases.items():
                    started = time.perf_counter()
                    compare(
                        server.database(database),
                        QuerySource(SqlFile("before", BEFORE)),
                        QuerySource(SqlFile("after", after)),
                    )
                    times[size].append(time.perf_counter() - started)
            small, large = (statistics.median(times[size]) for size in databases)
            print(f"{name} pair: {small:.2f} s on 5 tables, {large:.2f} s on 500, ratio {large / small:.2f}")


if __name__ == "__main__":
    main()
