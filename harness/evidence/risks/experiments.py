"""Puts a suspicion to the test: `compare` looks for rows on which its two versions disagree."""

from contextlib import AbstractContextManager
from dataclasses import replace
from random import Random

from sqlglot import exp

from harness.core.comparison import Witness
from harness.core.details import RowDetails
from harness.core.errors import QuerywrightError
from harness.core.records import Finding
from harness.dialects.database import Database
from harness.evidence.compare.executor import Executor
from harness.evidence.compare.queries import CompareOptions, QuerySource, read_script
from harness.evidence.compare.search import DifferenceSearch
from harness.evidence.deadline import Deadline, OutOfTime
from harness.evidence.generator.tables import DataSet
from harness.evidence.risks.suspicion import LARGE_PAGE, Experiment, SchemaFacts, Suspicion
from harness.sql.edits import Edit, edited
from harness.sql.files import SqlFile
from harness.sql.parse import Parsed, parse
from harness.sql.scopes import span

_NAME = "the statement"
_FEW_DATA_SETS = 50


def put_to_the_test(suspicion: Suspicion, place: Database, deadline: Deadline) -> Finding | None:
    """Raises `QuerywrightError` where the run shows nothing either way."""
    try:
        return _test(suspicion, place, deadline)
    except OutOfTime as error:
        raise QuerywrightError(str(error)) from error


def _test(suspicion: Suspicion, place: Database, deadline: Deadline) -> Finding | None:
    with _executor(place, suspicion.sql, suspicion.sql, deadline) as executor:
        if not (experiment := suspicion.design(_catalog(executor))):
            return None
        experiment = replace(
            experiment, first=_eased(experiment.first, executor), second=_eased(experiment.second, executor)
        )
    with _executor(place, experiment.first, experiment.second, deadline) as executor:
        comparison = DifferenceSearch(executor, CompareOptions(one_witness=True)).run()
    for witness in comparison.witnesses:
        if {"error", "contract"}.isdisjoint(witness.kinds):
            return _finding(suspicion, experiment, witness)
    for witness in comparison.witnesses:
        if error := witness.before.error or witness.after.error:
            raise QuerywrightError(f"It failed on generated rows: {error}")
    if not comparison.complete:
        raise QuerywrightError(" ".join(comparison.shortfalls))
    return None


def _executor(place: Database, first: str, second: str, deadline: Deadline) -> AbstractContextManager[Executor]:
    queries = QuerySource(SqlFile(_NAME, first)), QuerySource(SqlFile(_NAME, second))
    return place.executor(*queries, deadline)


def _catalog(executor: Executor) -> SchemaFacts:
    values = {parameter.name: parameter.draw(DataSet(), Random(0)) for parameter in executor.parameters}

    def accepts(text: str) -> bool:
        script = read_script(QuerySource(SqlFile(_NAME, text)), executor.engine)
        return all(map(executor.accepts, script.bound(values).texts))

    tables = {name.rpartition(".")[2].strip('"`').lower(): table for name, table in executor.space.tables.items()}
    return SchemaFacts(tables, accepts)


def _eased(sql: str, executor: Executor) -> str:
    """The statement with one large first page, and with such parameters fixed as chance would seldom get right.

    On a server that is too slow for many data sets, a constant makes the generator put the value into rows.
    """
    fixed = executor.parameters if executor.effort.data_sets < _FEW_DATA_SETS else ()
    values = {each.label.removeprefix("$"): each.spell(each.pool.plain[0]) for each in fixed}
    statement, edits = parse(sql, executor.engine), []
    for node in statement.tree.find_all(exp.Literal, exp.Placeholder) if isinstance(statement, Parsed) else ():
        is_parameter = isinstance(node, exp.Placeholder) and node.arg_key == "expression"
        if isinstance(node.parent, exp.Offset) and node.arg_key == "expression":
            edits.append(Edit(*span(node), "0"))
        elif is_parameter and isinstance(node.parent, exp.Limit):
            edits.append(Edit(*span(node), str(LARGE_PAGE)))
        elif is_parameter and isinstance(node.parent, exp.EQ) and node.name in values:
            edits.append(Edit(*span(node), values[node.name]))
    return edited(sql, edits)


def _finding(suspicion: Suspicion, experiment: Experiment, witness: Witness) -> Finding:
    # ClickHouse names a column after its expression, and the second version's is ours.
    renamed = witness.after.result.model_copy(update={"columns": witness.before.result.columns})
    witness = witness.model_copy(update={"after": witness.after.model_copy(update={"result": renamed})})
    return Finding(
        kind=suspicion.kind,
        message=experiment.message,
        witness=witness.sql,
        details=RowDetails(witness=witness, sides=experiment.labels),
        statements=[experiment.first, experiment.second],
    )
