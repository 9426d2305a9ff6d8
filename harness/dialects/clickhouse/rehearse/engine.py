"""A rehearsal from start to end. ClickHouse cannot roll back, so each data set costs a database, and they are few."""

import functools
import graphlib
import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from random import Random

from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import Error as ClickHouseError

from harness.core.errors import QuerywrightError
from harness.core.rehearsal import Hazard, Rehearsal, StatementEffect
from harness.core.text import one_line
from harness.dialects.clickhouse.catalog import possible_names, quote
from harness.dialects.clickhouse.generator import ClickHouseGenerator
from harness.dialects.clickhouse.rehearse.contents import dump_schema
from harness.dialects.clickhouse.rehearse.trial import Outcome, Sign, run_trial
from harness.dialects.clickhouse.schema import concerns_the_server, load_clickhouse_schema
from harness.dialects.clickhouse.server import ClickHouse, error_message
from harness.dialects.errors import SqlError
from harness.evidence.deadline import Deadline, until_out_of_time
from harness.evidence.generator.drafts import draft
from harness.evidence.generator.shrinking import shrink
from harness.evidence.generator.tables import DataSet
from harness.sql.files import SqlFile
from harness.sql.script import Statement, split_statements
from harness.sql.tokens import identifiers

_DRAFTS = ((0, 1), (7, 7), (1, 7), (15, 7))
"""Each one's number and layers: a small one, which is quick to shrink, then large ones with and without extremes."""
_SHRINK_STEPS = 24
"""For one hazard. Each step costs a database."""
_ON_A_DATABASE = re.compile(r"(?:DROP|RENAME|DETACH|TRUNCATE) DATABASE")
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
            return _Run(server, client, schema, files, deadline).results()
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
        self, server: ClickHouse, scratch: Client, schema: SqlFile, files: Sequence[SqlFile], deadline: Deadline
    ) -> None:
        self._server, self._schema, self._files, self._deadline = server, schema, files, deadline
        self._steps = [_Step(file.name, each) for file in files for each in split_statements(file.text, "clickhouse")]
        for step in self._steps:
            if _ON_A_DATABASE.match(step.statement.outline(2)):
                raise SqlError(step.file, step.statement.line, "a change to a whole database cannot be rehearsed")
        # Rows of a fixed date would have expired, whereas a clock among the hints brings recent ones.
        clock = ["now()"] if "ttl" in identifiers(schema.text, "clickhouse") else []
        self._generator = ClickHouseGenerator(scratch, [*(step.statement.text for step in self._steps), *clock])
        self._try = functools.cache(self._run_trial)
        self._outcomes: dict[DataSet, Outcome] = {}
        self._smallest: dict[Sign, tuple[Sign, DataSet]] = {}
        """Each sign as the fewest rows so far show it, and those rows."""

    def results(self) -> list[Rehearsal]:
        late: list[str] = []
        with until_out_of_time(late, self._deadline.statement_seconds):
            self._search()
            for sign in self._smallest:
                self._shrink(sign)
        hazards = [self._hazard(sign, data) for sign, data in self._smallest.values()]
        notes = dict.fromkeys(note for outcome in self._outcomes.values() for note in outcome.notes)
        return [
            Rehearsal(
                migration=file.name,
                hazards=[hazard for name, hazard in hazards if name == file.name],
                statements=[
                    StatementEffect(line=step.statement.line, sql=step.statement.text)
                    for step in self._steps
                    if step.file == file.name
                ],
                data_sets=len(self._outcomes),
                shortfalls=[*(late or self._unfilled()), *self._not_run(file)],
                caveats=[_NOT_SEEN, *notes] if file is self._files[-1] else [],
            )
            for file in self._files
        ]

    def _search(self) -> None:
        on_empty_tables = self._observe(DataSet())
        if error := next((sign.error for sign in on_empty_tables.signs if sign.error), None):
            raise error
        for number, layers in _DRAFTS if self._generator.reach.tables else ():
            self._deadline.check()
            random = Random(number)
            self._observe(self._generator.populate(draft(self._generator.space, random, number, layers=layers), random))

    def _observe(self, data: DataSet) -> Outcome:
        self._outcomes[data] = outcome = self._try(data)
        for sign in outcome.signs:
            self._smallest.setdefault(sign, (sign, data))
        return outcome

    def _run_trial(self, data: DataSet) -> Outcome:
        inserts = self._generator.inserts(data)
        return run_trial(self._server, self._schema, inserts, self._files, self._deadline.statement_seconds)

    def _shrink(self, sign: Sign) -> None:
        steps = itertools.count()

        def shows(smaller: DataSet) -> bool:
            if not smaller.rows or next(steps) >= _SHRINK_STEPS:
                return False
            self._deadline.check_while_shrinking()
            seen = self._try(smaller).signs
            if sign in seen:
                self._smallest[sign] = seen[seen.index(sign)], smaller
            return sign in seen

        if not sign.caller:  # Its witness is the statement, without rows.
            shrink(self._smallest[sign][1], shows)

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

    def _unfilled(self) -> Iterator[str]:
        filled = {quote(name) for outcome in self._outcomes.values() for name in outcome.filled}
        if empty := [name for name in self._generator.reach.stored if name not in filled]:
            yield f"No generated row stayed in {', '.join(empty)}."

    def _not_run(self, file: SqlFile) -> Iterator[str]:
        for step in self._steps:
            # SYSTEM steers merges, caches and replicas, and leaves definitions and rights as they are.
            is_about_access = concerns_the_server(step.statement.text) and step.statement.outline(1) != "SYSTEM"
            if step.file == file.name and is_about_access:
                yield f"Line {step.statement.line} concerns users or their rights, and was not run."
