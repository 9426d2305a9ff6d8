"""Recall, false alarms, replay and speed of `compare` on labelled pairs, beside a uniform-random generator.

python benchmarks/compare.py CASE_FOLDER [--only postgresql|clickhouse|verieql] [--baseline-seconds N]

Every witness is replayed in a new database with the plain driver. The baseline draws each value independently and does
not read the queries, but shares the product's foreign keys, repairs and judging. VeriEQL's labels come from a bounded
check, and are about rows only.
"""

import argparse
import json
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import psutil
import psycopg
from clickhouse_connect.driver.exceptions import DatabaseError

from harness.core.comparison import Comparison, Witness
from harness.core.settings import Settings
from harness.dialects.clickhouse.schema import load_clickhouse_schema
from harness.dialects.clickhouse.server import ClickHouse
from harness.dialects.postgresql.schema import load_postgres_schema
from harness.dialects.postgresql.server import Postgres
from harness.dialects.registry import dialect_of
from harness.evidence.compare.entry import compare
from harness.evidence.compare.executor import Executor, QueryInput
from harness.evidence.compare.queries import CompareOptions, QuerySource
from harness.evidence.compare.search import DifferenceSearch
from harness.evidence.deadline import Deadline
from harness.evidence.generator.tables import NUMBERS, DataSet, Row, TableColumn, Value
from harness.sql.files import SqlFile
from harness.sql.script import split_statements

Server = Postgres | ClickHouse


@dataclass(frozen=True)
class Case:
    id: str
    group: str
    schema: str
    before: str
    after: str
    differs: bool

    @property
    def queries(self) -> tuple[QuerySource, QuerySource]:
        return QuerySource(SqlFile("before", self.before)), QuerySource(SqlFile("after", self.after))

    def witnesses(self, found: Comparison) -> list[Witness]:
        """VeriEQL's verdicts are about rows only."""
        return [witness for witness in found.witnesses if self.group != "verieql" or witness.kinds != ["contract"]]


class UniformSearch(DifferenceSearch):
    """Independent, uniform values and no look at the queries. Keys, repairs and the oracle are the product's own."""

    def __init__(self, executor: Executor, limits: CompareOptions) -> None:
        super().__init__(executor, limits)
        self.space = executor.space

    def wants_more(self) -> bool:
        return not self._witnesses

    def propose(self, random: Random) -> QueryInput:
        rows: list[Row] = []
        for table in self.space.tables.values():
            for _ in range(random.randint(0, 8)):
                values = {name: uniform_value(column, random) for name, column in table.columns.items()}
                for key in table.foreign_keys:
                    if parents := [row for row in rows if row.table.name == key.parent]:
                        picked = zip(key.columns, random.choice(parents).pick(key.parent_columns), strict=True)
                        values |= {name: value for name, value in picked if values[name] is not None}
                for name, value in values.items():
                    if value == "":
                        values[name] = random.choice(self.space.pools[table][name].plain)
                rows.append(Row(table, values))
        return QueryInput(DataSet(tuple(rows)))


def uniform_value(column: TableColumn, random: Random) -> Value:
    """An empty text stands for any plain value of a type that has no obvious uniform draw, or that a CHECK narrows."""
    if column.nullable and random.random() < 0.1:
        return None
    if column.checks or column.domain_checks:
        return ""
    if column.type.family in NUMBERS:
        return str(random.randint(0, 100))
    if column.type.family == "text":
        return "".join(random.choices("abcdefghijklmnopqrstuvwxyz", k=min(column.type.length or 4, 4)))
    if column.type.family in ("date", "timestamp"):
        day = f"{random.randint(2020, 2026)}-{random.randint(1, 12):02}-{random.randint(1, 28):02}"
        return day if column.type.family == "date" else f"{day} {random.randrange(24):02}:{random.randrange(60):02}:00"
    return ""


def read_cases(folder: Path) -> Iterator[Case]:
    for name, group in (("query-pairs.jsonl", None), ("verieql.jsonl", "verieql")):
        for case in map(json.loads, (folder / name).read_text().splitlines()):
            texts = case["schema"], case["before"], case["after"]
            yield Case(case["id"], group or case["engine"], *texts, case["verdict"] == "differs")


def database_for(server: Server, schema: str, stack: ExitStack) -> str:
    database = stack.enter_context(server.scratch_database())
    if isinstance(server, Postgres):
        load_postgres_schema(server, database, [SqlFile("schema", schema)])
    else:
        load_clickhouse_schema(server, database, [SqlFile("schema", schema)])
    return database


def replays(server: Server, case: Case, witness: Witness) -> bool:
    """In a new database, with the plain driver and none of the product's comparing."""
    with ExitStack() as stack:
        database = database_for(server, case.schema, stack)
        if isinstance(server, Postgres):
            connection = stack.enter_context(server.connect(database))
            connection.execute(witness.sql)

            def run(text: str) -> tuple[list[object], list[object]]:
                cursor = connection.execute(text)
                return [(column.name, column.type_code) for column in cursor.description], cursor.fetchall()
        else:
            client = stack.enter_context(closing(server.client(database)))
            for statement in split_statements(witness.sql, "clickhouse"):
                client.command(statement.text)

            def run(text: str) -> tuple[list[object], list[object]]:
                names, types, *rows = client.raw_query(text, fmt="TSVWithNamesAndTypes").splitlines()
                return [names, types], rows

        return observed(run, case.before, witness) != observed(run, case.after, witness)


def observed(run: Callable[[str], tuple[list[object], list[object]]], text: str, witness: Witness) -> object:
    try:
        columns, rows = run(text)
    except (psycopg.Error, DatabaseError):
        return "error"
    if witness.kinds == ["contract"]:
        return columns
    return rows if witness.kinds == ["order"] else Counter(map(repr, rows))


def processor_seconds() -> float:
    """Of this process and its private server. Unlike the clock's, they hardly grow when other work shares the cores."""
    total = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += sum(child.cpu_times()[:4])
    return total


def measure(server: Server, cases: list[Case], baseline_seconds: float) -> None:
    tally, times, work = Counter[str](), [], []
    with ExitStack() as stack:
        databases = {
            schema: server.database(database_for(server, schema, stack)) for schema in {case.schema for case in cases}
        }
        for case in cases:
            worked, started = processor_seconds(), time.perf_counter()
            found = compare(databases[case.schema], *case.queries)
            witnesses = case.witnesses(found)
            times.append(time.perf_counter() - started)
            work.append(processor_seconds() - worked)
            tally["differing" if case.differs else "same"] += 1
            tally["found" if case.differs else "false alarms"] += bool(witnesses)
            tally["witnesses"] += len(witnesses)
            tally["replayed"] += sum(replays(server, case, witness) for witness in witnesses)
            if not (case.differs or witnesses or found.complete):
                tally["same but incomplete"] += 1
                print(f"  {case.id}: {' '.join(found.shortfalls)}")
            if bool(witnesses) != case.differs:
                print(f"  {case.id}: {[(w.summary, w.before.error or w.after.error) for w in witnesses] or 'missed'}")
            if case.differs and baseline_seconds:
                limits = replace(CompareOptions(), seconds=baseline_seconds)
                within = compare(databases[case.schema], *case.queries, limits)
                tally["found in the baseline's time"] += bool(case.witnesses(within))
                with databases[case.schema].executor(*case.queries, Deadline(baseline_seconds)) as executor:
                    tally["found by uniform"] += bool(case.witnesses(UniformSearch(executor, limits).run()))
    print(f"{cases[0].group}: {dict(tally)}")
    print(
        f"  median {statistics.median(times):.2f} s a pair, {statistics.median(work):.2f} s of processor time",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--only", choices=["postgresql", "clickhouse", "verieql"])
    parser.add_argument("--baseline-seconds", type=float, default=1, help="the limit for both generators; 0 skips it")
    options = parser.parse_args()
    cases = list(read_cases(options.cases))
    for group in [options.only] if options.only else ["postgresql", "clickhouse", "verieql"]:
        with dialect_of("clickhouse" if group == "clickhouse" else "postgresql").open_server(Settings.load()) as server:
            measure(server, [case for case in cases if case.group == group], options.baseline_seconds)


if __name__ == "__main__":
    main()
