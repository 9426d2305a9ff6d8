"""A rehearsal from start to end. ClickHouse cannot roll back, so each data set costs a database, and they are few."""

import graphlib
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from random import Random

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import Error as ClickHouseError

from harness.core.errors import QuerywrightError
from harness.core.rehearsal import Hazard, Rehearsal, StatementEffect
from harness.core.text import listed, one_line
from harness.databases.clickhouse import ClickHouse, PrivateClickHouse, error_message
from harness.databases.clickhouse_schema import load_clickhouse_schema
from harness.databases.psql import SqlError
from harness.databases.script import Statement, split_statements
from harness.databases.sql_files import SqlFile
from harness.databases.tokens import identifiers
from harness.evidence.deadline import STATEMENT_SECONDS, Deadline
from harness.evidence.generator import DataSet, shrink
from harness.evidence.generator.clickhouse import ClickHouseGenerator
from harness.evidence.generator.clickhouse_catalog import possible_names, quote
from harness.evidence.generator.drafts import draft
from harness.evidence.rehearse.clickhouse.contents import dump_schema
from harness.evidence.rehearse.clickhouse.trial import Outcome, Sign, run_trial

_DRAFTS = ((0, 1), (7, 7), (1, 7), (15, 7))
"""Each one's number and layers: a small one, which is quick to shrink, then large ones with and without extremes."""
_ALWAYS_TRIED = 2
_ON_A_DATABASE = re.compile(r"(?:DROP|RENAME|DETACH|TRUNCATE) DATABASE")
_ADDING = ("CREATE", "INSERT", "SELECT")
_NOT_SEEN = (
    "Locks, the time that mutations take, replication, rows that arrive meanwhile, and statements "
    "about users or the server are not rehearsed."
)


def rehearse_clickhouse(server: ClickHouse, database: str, files: Sequence[SqlFile], seconds: float) -> list[Rehearsal]:
    """Rehearse the files as one release, on copies of a database's schema. The last result has the caveats.

    Raises `SqlError` for migrations that fail without any rows.
    """
    try:
        with closing(server.client(database)) as client:
            words = {name for file in files for name in possible_names(file.text)}
            schema = dump_schema(client, words, everywhere=isinstance(server, PrivateClickHouse))
        with server.scratch_database() as workbench, closing(server.client(workbench)) as client:
            load_clickhouse_schema(server, workbench, [schema])
            return _Run(server, client, schema, files, Deadline(seconds)).results()
    except graphlib.CycleError as error:
        raise QuerywrightError("The base's schema cannot be copied, as its definitions name each other.") from error
    except ClickHouseError as error:
        raise QuerywrightError(f"ClickHouse could not go on rehearsing: {one_line(error_message(error))}") from error


@dataclass(frozen=True)
class _Step:
    file: str
    statement: Statement


class _Run:
    def __init__(
        self, server: ClickHouse, workbench: Client, schema: SqlFile, files: Sequence[SqlFile], deadline: Deadline
    ) -> None:
        self._server, self._schema, self._files, self._deadline = server, schema, files, deadline
        self._steps = [_Step(file.name, each) for file in files for each in split_statements(file.text, "clickhouse")]
        for step in self._steps:
            if _ON_A_DATABASE.match(step.statement.outline(2)):
                raise SqlError(step.file, step.statement.line, "a change to a whole database cannot be rehearsed")
        # Rows of a fixed date would have expired, whereas a clock among the hints brings recent ones.
        clock = ["now()"] if "ttl" in identifiers(schema.text, "clickhouse") else []
        self._generator = ClickHouseGenerator(workbench, [*(step.statement.text for step in self._steps), *clock])

    def results(self) -> list[Rehearsal]:
        outcomes = self._search()
        found: dict[Sign, DataSet] = {}
        for data, outcome in outcomes.items():
            for sign in outcome.signs:
                found.setdefault(sign, data)
        hazards = [self._hazard(*self._smallest(sign, data)) for sign, data in found.items()]
        notes = dict.fromkeys(note for outcome in outcomes.values() for note in outcome.notes)
        return [
            Rehearsal(
                migration=file.name,
                hazards=[hazard for name, hazard in hazards if name == file.name],
                statements=[
                    StatementEffect(line=step.statement.line, sql=step.statement.text)
                    for step in self._steps
                    if step.file == file.name
                ],
                data_sets=len(outcomes),
                shortfalls=self._shortfalls(list(outcomes.values())),
                caveats=[_NOT_SEEN, *notes] if file is self._files[-1] else [],
            )
            for file in self._files
        ]

    def _search(self) -> dict[DataSet, Outcome]:
        outcomes = {DataSet(): (on_empty_tables := self._try(DataSet()))}
        if error := next((sign.error for sign in on_empty_tables.signs if sign.error), None):
            raise error
        for index, (number, layers) in enumerate(_DRAFTS if self._generator.reach.tables else ()):
            if index >= _ALWAYS_TRIED and self._deadline.seconds_left <= 0:
                break
            random = Random(number)
            data = self._generator.populate(draft(self._generator.material, random, number, layers=layers), random)
            outcomes[data] = self._try(data)
        return outcomes

    def _try(self, data: DataSet) -> Outcome:
        return run_trial(self._server, self._schema, self._generator.inserts(data), self._files, STATEMENT_SECONDS)

    def _smallest(self, sign: Sign, data: DataSet) -> tuple[Sign, DataSet]:
        """The fewest rows that time allowed, with the sign as they show it."""
        signs = {data: sign}

        def shows(smaller: DataSet) -> bool:
            seen = self._try(smaller).signs if smaller.rows and self._deadline.seconds_left > 0 else []
            if sign in seen:
                signs[smaller] = seen[seen.index(sign)]
            return smaller in signs

        data = shrink(data, shows)
        return signs[data], data

    def _hazard(self, sign: Sign, data: DataSet) -> tuple[str, Hazard]:
        file, line = (sign.error.file, sign.error.line) if sign.error else self._likely_place(sign)
        rows = "" if sign.caller else "".join(f"{insert};\n" for insert in self._generator.inserts(data))
        return file, Hazard(
            kind=sign.kind,
            line=line,
            table=sign.table,
            message=sign.message,
            rows=rows,
            caller=sign.caller,
            safer=sign.safer,
        )

    def _likely_place(self, sign: Sign) -> tuple[str, int]:
        """The last of the statements that name most of what was hit. Those that only add or read come second."""

        def likelihood(step: _Step) -> tuple[int, bool]:
            names = possible_names(step.statement.text)
            return len(names & {sign.table, sign.column}), step.statement.outline(1) not in _ADDING

        step = max(reversed(self._steps), key=likelihood)
        return step.file, step.statement.line

    def _shortfalls(self, outcomes: list[Outcome]) -> list[str]:
        reach, shortfalls = self._generator.reach, []
        filled = {quote(name) for outcome in outcomes for name in outcome.filled}
        if empty := [name for name in [*(table.name for table in reach.tables), *reach.derived] if name not in filled]:
            shortfalls.append(f"No generated row stayed in {listed(empty)}.")
        if reach.tables and len(outcomes) <= len(_DRAFTS):
            shortfalls.append(f"The time limit of {self._deadline.seconds:.3g} s ended the search with data sets left.")
        return shortfalls
