"""A rehearsal from start to end. ClickHouse cannot roll back, so each data set costs a database, and they are few.

Every mutation is waited for, and parts are merged and TTLs applied before both readings. Values are compared column by
column, so two rows that swap values go unseen, as do rows that arrive meanwhile. Sources keep all their generated rows,
so a backfill from a table whose old rows are deleted in production passes, with a gap that says so.
"""

import functools
import graphlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from random import Random

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import Error as ClickHouseError

from harness.core.errors import QuerywrightError
from harness.core.rehearsal import Rehearsal, StatementEffect
from harness.core.text import one_line
from harness.dialects.clickhouse.catalog import possible_names, quote
from harness.dialects.clickhouse.generator import ClickHouseGenerator
from harness.dialects.clickhouse.rehearse.contents import dump_schema
from harness.dialects.clickhouse.rehearse.symptoms import DataSetResult, run_on_rows
from harness.dialects.clickhouse.schema import concerns_the_server, load_clickhouse_schema
from harness.dialects.clickhouse.server import ClickHouse, error_message
from harness.dialects.errors import SqlError
from harness.evidence.deadline import Deadline, until_out_of_time
from harness.evidence.generator.drafts import draft
from harness.evidence.generator.tables import DataSet
from harness.evidence.rehearse.search import HazardSearch, Symptom
from harness.sql.files import SqlFile
from harness.sql.script import Statement, split_statements
from harness.sql.tokens import identifiers

_DRAFTS = ((0, 1), (7, 7), (1, 7), (15, 7))
"""Each one's number and layers: a small one, which is quick to shrink, then large ones with and without extremes."""
_ADDING = ("CREATE", "INSERT", "SELECT")
_NOT_SEEN = "Locks, the time that mutations take, replication and rows that arrive meanwhile are not rehearsed."


def rehearse_clickhouse(server: ClickHouse, database: str, files: Sequence[SqlFile], seconds: float) -> list[Rehearsal]:
    """Rehearse the files as one release, on copies of a database's schema. The last result has the caveats.

    Raises `SqlError` for migrations that fail without any rows.
    """
    deadline = Deadline(seconds)
    try:
        with closing(server.client(database)) as client:
            words = {name for file in files for name in possible_names(file.text)}
            schema = dump_schema(client, words, everywhere=server.is_private)
        with server.scratch_database() as scratch, closing(server.client(scratch)) as client:
            load_clickhouse_schema(server, scratch, [schema])
            return _Search(server, client, schema, files, deadline).results()
    except graphlib.CycleError as error:
        raise QuerywrightError("The base's schema cannot be copied, as its definitions name each other.") from error
    except ClickHouseError as error:
        raise QuerywrightError(f"ClickHouse could not go on rehearsing: {one_line(error_message(error))}") from error


@dataclass(frozen=True)
class _Step:
    file: str
    statement: Statement


class _Search(HazardSearch):
    shrink_steps = 24  # Each costs a database.

    def __init__(
        self, server: ClickHouse, scratch: Client, schema: SqlFile, files: Sequence[SqlFile], deadline: Deadline
    ) -> None:
        super().__init__(deadline)
        self._server, self._schema, self._files = server, schema, files
        self._steps = [_Step(file.name, each) for file in files for each in split_statements(file.text, "clickhouse")]
        for step in self._steps:
            verb, _, kind = step.statement.outline(2).partition(" ")
            if kind == "DATABASE" and verb in ("DROP", "RENAME", "DETACH", "TRUNCATE"):
                raise SqlError(step.file, step.statement.line, "a change to a whole database cannot be rehearsed")
        # Rows of a fixed date would have expired, whereas a clock among the hints brings recent ones.
        clock = ["now()"] if "ttl" in identifiers(schema.text, "clickhouse") else []
        self._generator = ClickHouseGenerator(scratch, [*(step.statement.text for step in self._steps), *clock])
        self._result = functools.cache(self._run)

    def results(self) -> list[Rehearsal]:
        with until_out_of_time(self.shortfalls, self.deadline.statement_seconds):
            if error := self._result(DataSet()).error:
                raise error
            self.examine(DataSet())
            self.run(self._drafts())
            self.shortfalls += self._unfilled()
        notes = dict.fromkeys(note for data in self.tried for note in self._result(data).notes)
        other_values = dict.fromkeys(note for data in self.tried for note in self._result(data).other_values)
        if any(step.statement.outline(1) == "INSERT" for step in self._steps):
            self.shortfalls += other_values  # They are the backfill's, and it may or may not be meant.
        else:
            notes |= other_values
        results = [self.result(file.name, self._effects(file), self._not_run(file)) for file in self._files]
        return [*results[:-1], results[-1].model_copy(update={"caveats": [_NOT_SEEN, *notes]})]

    def sql(self, data: DataSet) -> str:
        return "".join(f"{insert};\n" for insert in self._generator.inserts(data))

    def symptoms(self, data: DataSet) -> list[Symptom]:
        return self._result(data).symptoms

    def confirmed(self, data: DataSet, suspected: Symptom) -> Iterator[Symptom]:
        """Every run is made as the deploy would make it, so none is repeated."""
        result = self._result(data)
        seen = result.symptoms[result.symptoms.index(suspected)]
        file, line = (result.error.file, result.error.line) if result.error else self._likely_place(seen)
        rows = "" if seen.hazard.caller else self.sql(data)
        yield Symptom(seen.cause, seen.hazard.model_copy(update={"line": line, "rows": rows}), file)

    def _drafts(self) -> Iterator[DataSet]:
        for number, layers in _DRAFTS if self._generator.reach.tables else ():
            self.deadline.check()
            random = Random(number)
            yield self._generator.populate(draft(self._generator.space, random, number, layers=layers), random)

    def _run(self, data: DataSet) -> DataSetResult:
        inserts = self._generator.inserts(data)
        return run_on_rows(self._server, self._schema, inserts, self._files, self.deadline.statement_seconds)

    def _likely_place(self, symptom: Symptom) -> tuple[str, int]:
        """The last of the statements that name most of what was hit. Those that only add or read come second."""

        def likelihood(step: _Step) -> tuple[int, bool]:
            names = possible_names(step.statement.text)
            return len(names.intersection(symptom.cause[1:])), step.statement.outline(1) not in _ADDING

        step = max(reversed(self._steps), key=likelihood)
        return step.file, step.statement.line

    def _effects(self, file: SqlFile) -> list[StatementEffect]:
        own = (step.statement for step in self._steps if step.file == file.name)
        return [StatementEffect(line=each.line, sql=each.text) for each in own]

    def _unfilled(self) -> Iterator[str]:
        filled = {quote(name) for outcome in map(self._result, self.tried) for name in outcome.filled}
        if empty := [name for name in self._generator.reach.stored if name not in filled]:
            yield f"No generated row stayed in {', '.join(empty)}."

    def _not_run(self, file: SqlFile) -> Iterator[str]:
        for step in self._steps:
            # SYSTEM steers merges, caches and replicas, and leaves definitions and rights as they are.
            is_about_access = concerns_the_server(step.statement.text) and step.statement.outline(1) != "SYSTEM"
            if step.file == file.name and is_about_access:
                yield f"Line {step.statement.line} concerns users or their rights, and was not run."
