"""Compares two versions of a schema by what one exercise does on each.

Only the tables and columns that both sides have are compared. So a new trigger that fills only new ones is no
difference, and one that changes an old column, or refuses or drops a write, is. An error from a changed constraint is
left to the rehearsal and the integrity check.

Which lines of a body ran is not observed. An error's text and code are not compared, and nor is what concurrent calls
do.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from harness.core.comparison import Comparison
from harness.dialects.objects import SchemaPair
from harness.evidence.compare.blind_spots import unseen_in_code
from harness.evidence.compare.executor import QueryInput, SearchEffort
from harness.evidence.compare.exercises import DrawWrite, Exercise
from harness.evidence.compare.oracle import ResultPair
from harness.evidence.compare.queries import DRAWN, CompareOptions, QuerySource, read_script
from harness.evidence.compare.search import DifferenceSearch
from harness.evidence.compare.two_databases import TwoDatabases
from harness.evidence.deadline import Deadline, until_out_of_time
from harness.evidence.generator.tables import DataSet
from harness.sql.files import SqlFile
from harness.sql.script import Statement

ONLY_THE_LOAD = "SELECT 1 WHERE false"
_DRAWS = 5
"""How many statements, or sets of arguments, are tried on each data set."""
_SHARE_FOR_WRITES = 0.4
"""Each row of a load sets off the code too, so fewer data sets reach as much."""
_FEWEST_DATA_SETS = 12
_NAMES = ("the base", "the patch")


def compare_versions(pair: SchemaPair, exercise: Exercise, seconds: float, share: float = 1.0) -> Comparison:
    """`share` is the part of the usual number of data sets to try. Raises `SqlError` if the base refuses to run it."""
    old, new = (each.server.database(exercise.database) if exercise.database else each for each in (pair.old, pair.new))
    deadline, late = Deadline(seconds), list[str]()
    found = Comparison(engine=old.engine, data_sets=0, before_returned_rows=0, after_returned_rows=0)
    sides = zip(_NAMES, exercise.statements, exercise.code, strict=True)
    before, after = (read_script(QuerySource(SqlFile(name, text), code=code), old.engine) for name, text, code in sides)
    # Both databases get rows in every table that either side reaches.
    everything = [*before.texts, *after.texts, *before.code, *after.code]
    idle = QuerySource(SqlFile(_NAMES[1], ONLY_THE_LOAD), code=everything)
    first = QuerySource(SqlFile(_NAMES[0], ONLY_THE_LOAD if exercise.draw else exercise.statements[0]), code=everything)
    if exercise.draw:
        before, after = (replace(each, statements=(Statement(f":{DRAWN}", 1),)) for each in (before, after))
    with (
        until_out_of_time(late, deadline.statement_seconds),
        old.executor(first, idle, deadline) as on_base,
        new.executor(idle, idle, deadline) as on_patch,
    ):
        executor = TwoDatabases(on_base, on_patch, (before, after), exercise, pair)
        executor.effort = _effort(executor, exercise, share)
        found = _VersionSearch(executor, exercise.draw).run()
    witnesses = [each.model_copy(update={"summary": _about_versions(each.summary)}) for each in found.witnesses]
    return found.model_copy(update={"witnesses": witnesses, "shortfalls": [*late, *found.shortfalls]})


def _effort(executor: TwoDatabases, exercise: Exercise, share: float) -> SearchEffort:
    """Every load is made twice, so there are fewer of them, and more is tried on each."""
    usual, draws = executor.effort, _DRAWS
    if exercise.draw:
        share *= _SHARE_FOR_WRITES
    elif not executor.space.targets:
        share, draws = share / _DRAWS, _DRAWS * _DRAWS
    data_sets = max(int(usual.data_sets * share), min(usual.data_sets, _FEWEST_DATA_SETS))
    return replace(usual, data_sets=data_sets, draws=draws, shrink_steps=usual.shrink_steps // 4)


def _about_versions(summary: str) -> str:
    return re.sub(r"^they leave", "the two versions leave", summary)


class _VersionSearch(DifferenceSearch):
    def __init__(self, executor: TwoDatabases, draw: DrawWrite | None) -> None:
        self._draw = draw
        super().__init__(executor, CompareOptions(one_witness=True))

    def wants_more(self) -> bool:
        """Code that has failed on every one of the usual data sets gets no further ones."""
        always_fails = len(self._failures) == self._tried >= self._executor.effort.data_sets
        return not (self._witnesses or always_fails) and super().wants_more()

    def _with_values(self, data: DataSet, random: Random) -> QueryInput:
        if not self._draw:
            return super()._with_values(data, random)
        return QueryInput(data, {DRAWN: self._draw(self._executor.space, data, random) if data.rows else ONLY_THE_LOAD})

    def _observe(self, given: QueryInput, random: Random) -> ResultPair:
        """A difference that the load has made already is not laid to the statement after it."""
        if self._draw:
            loaded = self._oracle.observe(replace(given, values={DRAWN: ONLY_THE_LOAD}))
            if self._oracle.apparent(loaded):
                return loaded
        return super()._observe(given, random)

    def _blind_spots(self) -> Iterator[str]:
        yield from super()._blind_spots()
        if not self._witnesses:
            yield from unseen_in_code(self.edit, is_masked=bool(self._oracle.mask))
