"""Puts a suspicion to the test: `compare` looks for rows on which its two versions disagree."""

import itertools
import re
from contextlib import AbstractContextManager
from dataclasses import replace
from random import Random

from harness.analysis.risks.suspicion import Catalog, Experiment, Suspicion
from harness.checks.database.comparing import compare_at
from harness.checks.database.schemas import Place
from harness.core.comparison import Witness
from harness.core.errors import QuerywrightError
from harness.core.records import Finding
from harness.databases.lexer import Edit, edited
from harness.databases.postgres import Postgres
from harness.databases.sql_files import SqlFile
from harness.databases.tokens import tokenize
from harness.evidence.compare import Limits, Query
from harness.evidence.compare.arena import Arena
from harness.evidence.compare.postgres import postgres_arena
from harness.evidence.compare.queries import read_scripts
from harness.evidence.generator import DataSet
from harness.report.comparison import witness_lines

_SECONDS = 15.0
_NAME = "the statement"


def put_to_the_test(suspicion: Suspicion, place: Place) -> Finding | None:
    with _arena(place, Query(SqlFile(_NAME, suspicion.sql))) as arena:
        if not (experiment := suspicion.design(_catalog(arena))):
            return None
        experiment = replace(experiment, first=_eased(experiment.first, arena), second=_eased(experiment.second, arena))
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


def _eased(sql: str, arena: Arena) -> str:
    """The statement on its first page, and with such parameters fixed as chance would seldom get right.

    ClickHouse is too slow for many draws, whereas a constant makes the generator put it into rows.
    """
    values = {each.label: each.spell(each.pool.plain[0]) for each in arena.parameters if arena.engine == "clickhouse"}
    edits = []
    for before, token in itertools.pairwise(tokenize(sql, arena.engine)):
        if before.syntax == "offset" and token.kind in ("number", "parameter"):
            edits.append(Edit(token.start, token.end, "0"))
        elif before.syntax == "=" and token.kind == "parameter":
            label = re.findall(r"\$?\w+", token.text)[0]
            edits += [Edit(token.start, token.end, values[label])] if label in values else []
    return edited(sql, edits)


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
