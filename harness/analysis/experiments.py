"""Puts a suspicion to the test: `compare` looks for rows on which its two versions disagree."""

from contextlib import AbstractContextManager
from random import Random

from harness.analysis.risks.suspicion import Catalog, Experiment, Suspicion
from harness.checks.database.comparing import compare_at
from harness.checks.database.schemas import Place
from harness.core.comparison import Witness
from harness.core.errors import QuerywrightError
from harness.core.records import Finding
from harness.databases.postgres import Postgres
from harness.databases.sql_files import SqlFile
from harness.evidence.compare import Limits, Query
from harness.evidence.compare.arena import Arena
from harness.evidence.compare.postgres import postgres_arena
from harness.evidence.compare.queries import read_scripts
from harness.evidence.generator import DataSet
from harness.report.comparison import witness_lines

_SECONDS = 10.0
_NAME = "the statement"


def put_to_the_test(suspicion: Suspicion, place: Place) -> Finding | None:
    with _arena(place, Query(SqlFile(_NAME, suspicion.sql))) as arena:
        experiment = suspicion.design(_catalog(arena))
    if not experiment:
        return None
    versions = SqlFile(_NAME, experiment.first), SqlFile("its second version", experiment.second)
    comparison = compare_at(place, *versions, _SECONDS)
    for witness in comparison.witnesses:
        if {"error", "contract"}.isdisjoint(witness.kinds):
            return _finding(suspicion, experiment, witness)
    for witness in comparison.witnesses:
        if error := witness.before.error or witness.after.error:
            raise QuerywrightError(f"It failed on generated rows: {error}")
    if not (comparison.before_returned_rows or comparison.after_returned_rows):
        raise QuerywrightError(" ".join(["It returned no row on any generated data.", *comparison.gaps]))
    if not comparison.complete:
        raise QuerywrightError(f"The search was stopped after {_SECONDS:.0f} s.")
    return None


def _arena(place: Place, query: Query) -> AbstractContextManager[Arena]:
    if isinstance(place.server, Postgres):
        return postgres_arena(place.server, place.database, query, query, Limits())
    from harness.evidence.compare.clickhouse import clickhouse_arena  # slow to load

    return clickhouse_arena(place.server, place.database, query, query, Limits())


def _catalog(arena: Arena) -> Catalog:
    values = {parameter.name: parameter.draw(DataSet(), Random(0)) for parameter in arena.parameters}

    def accepts(text: str) -> bool:
        query = Query(SqlFile(_NAME, text))
        script, _ = read_scripts(query, query, arena.engine, lambda value, _: str(value))
        return all(map(arena.accepts, script.bound(values).texts))

    tables = {name.rpartition(".")[2].strip('"`').lower(): table for name, table in arena.material.tables.items()}
    return Catalog(tables, accepts)


def _finding(suspicion: Suspicion, experiment: Experiment, witness: Witness) -> Finding:
    # ClickHouse names a column after its expression, and the second version's is ours.
    renamed = witness.after.result.model_copy(update={"columns": witness.before.result.columns})
    witness = witness.model_copy(update={"after": witness.after.model_copy(update={"result": renamed})})
    return Finding(
        kind=suspicion.kind,
        message=experiment.message,
        witness=witness.sql,
        illustration="\n".join(witness_lines(witness, experiment.labels)).strip("\n"),
        statements=[experiment.first, experiment.second],
    )
