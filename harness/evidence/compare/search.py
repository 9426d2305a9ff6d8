"""The search: draw data sets, mutate the fruitful ones, and shrink each difference to a witness.

The amount of work is fixed, so the same files and seed give the same witnesses however busy the machine is. There is
one witness for each shape of data that matters, and no row can be taken from it without losing the difference.

Whatever could hide a difference is a shortfall, which makes the result incomplete: a deadline, a table that got no row,
queries that mostly failed or never gave a row, a query that cannot be parsed, and what `blind_spots` names. A deferred
constraint trigger that needs several tables' rows at once can leave those tables empty. Queries run as the owner, so
row-level security is not exercised.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random

from harness.core.comparison import SIDES, Comparison, Shape, Witness
from harness.core.text import counted, listed
from harness.dialects.errors import SqlError
from harness.evidence.compare.blind_spots import changes_a_value_of_chance, unreached_counts
from harness.evidence.compare.executor import Executor, QueryInput
from harness.evidence.compare.oracle import DifferenceOracle, ResultPair
from harness.evidence.compare.parameters import draw_values
from harness.evidence.compare.queries import DRAWN, CompareOptions
from harness.evidence.compare.query_diff import QueryDiff
from harness.evidence.compare.shapes import UNEXPLAINED, Cause, Shows, explain, simplify
from harness.evidence.compare.witnesses import contract_changes, contract_witness, row_witness
from harness.evidence.deadline import until_out_of_time
from harness.evidence.generator.drafts import draft, mutate
from harness.evidence.generator.shrinking import shrink
from harness.evidence.generator.tables import DataSet
from harness.sql.parse import Unparsed, parse

_PERSISTENCE = 8
"""How many times the usual number of data sets to try where the queries count rows, or seldom return any."""
_PROBE_EVERY = 12
"""One in so many data sets on which the queries agree is checked for an undetermined order or LIMIT."""


class DifferenceSearch:
    def __init__(self, executor: Executor, options: CompareOptions) -> None:
        self._executor, self._options = executor, options
        self._empty = self._with_values(DataSet(), Random(options.seed))
        self._oracle = DifferenceOracle(executor, self._empty)
        self.edit = QueryDiff(*executor.scripts)
        self._witnesses: list[Witness] = []
        self._witness_rows: dict[Shape, DataSet] = {}
        self._contract: ResultPair | None = None
        self._fruitful: list[QueryInput] = []
        """The inputs on which a query answered otherwise than it does on empty tables."""
        self._baseline: ResultPair | None = None
        self._returned_rows = [0, 0]
        self._failures: list[str] = []
        self.time_limits: list[str] = []
        self._tried = self._shrinks = self._probes = self._most_returned = self._writes = 0
        self._last_try: int | None = None
        self._endless = self._agreed = False

    def run(self) -> Comparison:
        with until_out_of_time(self.time_limits, self._executor.deadline.statement_seconds):
            self._search()
            self._shrink_contract()
        return self._conclusion()

    def _search(self) -> None:
        self._baseline = self._oracle.replay(self._empty)
        if self._baseline:
            self._refuse_if_endless(self._baseline)
            self._consider(self._baseline)
        while self.wants_more():
            self._executor.deadline.check()
            random = Random(f"{self._options.seed}/{self._tried}")
            proposal = self.propose(random)
            with self._executor.populated(proposal.data, random) as data:
                seen = self._observe(replace(proposal, data=data), random)
            self._consider(seen)

    def wants_more(self) -> bool:
        effort, space = self._executor.effort, self._executor.space
        if self._endless or not (space.targets or self._executor.parameters):
            return False
        if self._witnesses and self._shrinks >= effort.shrinks:
            return False
        if self._options.one_witness and any("error" not in witness.kinds for witness in self._witnesses):
            return False
        if self._last_try is not None:
            return self._tried < self._last_try
        hard = len(self._fruitful) < effort.data_sets / 3 or (effort.layers == 1 and space.hints.counts_groups())
        return self._tried < effort.data_sets * (_PERSISTENCE if hard and not self._executor.unfilled() else 1)

    def propose(self, random: Random) -> QueryInput:
        space = self._executor.space
        if self._fruitful and not self._witnesses and random.random() < 0.4 / self._executor.effort.layers:
            parent = random.choice(self._fruitful)
            data = mutate(space, random, parent.data)
            return replace(parent, data=data) if random.random() < 0.7 else self._with_values(data, random)
        # Small data sets come first, and keep coming: they are quick to shrink, and have parents without children.
        number = self._tried - 1
        layers = 1 if number < 3 or number % 3 == 0 or self._witnesses else self._executor.effort.layers
        avoid = None if self._options.one_witness else self._witness_rows
        return self._with_values(draft(space, random, number, layers=layers, avoid=avoid), random)

    def _with_values(self, data: DataSet, random: Random) -> QueryInput:
        return QueryInput(data, draw_values(self._executor.parameters, data, random))

    def _observe(self, given: QueryInput, random: Random) -> ResultPair:
        """Where rows are dear to load, they get further draws of the parameters until the queries differ."""
        seen = self._oracle.observe(given)
        for _ in range(self._executor.effort.draws - 1 if given.values else 0):
            if not self._oracle.apparent(seen):
                again = self._oracle.observe(self._with_values(given.data, random))
                seen = again if self._oracle.apparent(again) or not seen.after.has_rows else seen
        return seen

    def _consider(self, seen: ResultPair) -> None:
        self._count(seen)
        if contract_changes(seen) and not (self._contract and self._contract.before.has_rows):
            self._contract = seen
        if found := self._oracle.apparent(seen):
            # In a search for one witness, an error is only the last resort, so the first will do.
            is_needless = found == "error" and self._options.one_witness and self._witnesses
            if not is_needless and self._oracle.confirmed(seen):
                self._keep(seen)
        elif self._is_worth_probing(seen):
            self._probes += 1
            self._oracle.alternatives(seen)

    def _count(self, seen: ResultPair) -> None:
        self._tried += 1
        self._writes += seen.before.wrote and seen.after.wrote
        self._agreed |= not self._oracle.apparent(seen)
        for side, result in enumerate(seen.results):
            self._returned_rows[side] += result.has_rows
            self._most_returned = max(self._most_returned, len(result.returned.cells))
        if (error := seen.after.error or seen.before.error) and not self._oracle.apparent(seen):
            self._failures.append(error)
        elif self._baseline and any(
            now.wrote or now.returned.cells != then.returned.cells
            for now, then in zip(seen.results, self._baseline.results, strict=True)
        ):
            self._fruitful.append(seen.given)

    def _is_worth_probing(self, seen: ResultPair) -> bool:
        oracle = self._oracle
        open_sides = [
            side for side in range(2) if (oracle.ordered[side] or oracle.cut[side]) and side not in oracle.undetermined
        ]
        enough_rows = len(seen.after.returned.cells) > 1 or (
            any(oracle.cut) and len(seen.given.data) > 2 and seen.after.has_rows
        )
        return bool(open_sides) and enough_rows and self._probes < self._executor.effort.data_sets // _PROBE_EVERY

    def _keep(self, seen: ResultPair) -> None:
        self._endless = seen.before.stopped or seen.after.stopped
        cause = UNEXPLAINED if seen.given.data.rows else Cause("empty")
        try:
            seen, cause = (not self._endless and self._smallest(seen)) or (seen, cause)
        finally:
            # The difference is certain, even if time ends before it has been shrunk.
            self._record(seen, cause)

    def _smallest(self, seen: ResultPair) -> tuple[ResultPair, Cause] | None:
        # The quick test may slide into a difference that is only undetermined. Then every step has to be confirmed.
        for careful in (False, True):
            shows = self._same_difference(seen, careful=careful)
            rationed = self._rationed(shows)
            data = simplify(shrink(seen.given.data, rationed), self._executor.space, rationed)
            smallest = self._oracle.replay(replace(seen.given, data=data))
            if smallest and (careful or self._oracle.confirmed(smallest)):
                return smallest, self._cause(smallest.given, shows)
        return None

    def _record(self, seen: ResultPair, cause: Cause) -> None:
        is_known_shape = cause.shape in self._witness_rows
        # Shrinking is the dear part, so a large witness counts for more, and so does one that shows nothing new.
        self._shrinks += 1 + is_known_shape + len(seen.given.data) // 8 * 2
        if not (found := self._oracle.apparent(seen)):
            return
        witness = row_witness(self._executor, seen, found, cause, self.edit, self._oracle.mask.keys())
        if not is_known_shape or set(witness.kinds).difference(*(known.kinds for known in self._witnesses)):
            self._witnesses.append(witness)
            self._witness_rows[cause.shape] = seen.given.data
            # With a difference in hand, only a short look for other shapes remains.
            self._last_try = self._last_try or self._tried + self._executor.effort.after_first_witness

    def _shrink_contract(self) -> None:
        if seen := self._contract:
            shows = self._test(seen, lambda again: again.before.has_rows and bool(contract_changes(again)))
            data = shrink(seen.given.data, self._rationed(shows))
            self._contract = self._oracle.replay(replace(seen.given, data=data)) or seen

    def _cause(self, given: QueryInput, shows: Shows) -> Cause:
        with self._executor.merged(given.data) as merged:
            if merged and not self._oracle.apparent(self._oracle.observe(given)):
                return Cause("unmerged parts", "the parts have merged")
        cause = explain(given.data, self._executor.space, self.edit, shows)
        return Cause("empty") if cause is UNEXPLAINED and not given.data.rows else cause

    def _same_difference(self, seen: ResultPair, *, careful: bool) -> Shows:
        oracle, found = self._oracle, self._oracle.apparent(seen)
        return self._test(
            seen, lambda again: oracle.apparent(again) == found and (not careful or oracle.confirmed(again))
        )

    def _test(self, seen: ResultPair, passes: Callable[[ResultPair], bool]) -> Shows:
        @functools.cache  # Shrinking comes upon the same rows by several paths.
        def shows(data: DataSet) -> bool | None:
            self._executor.deadline.check_while_shrinking()
            again = self._oracle.replay(replace(seen.given, data=data))
            return passes(again) if again else None

        return shows

    def _rationed(self, shows: Shows) -> Shows:
        steps = itertools.count()
        return lambda data: shows(data) if next(steps) < self._executor.effort.shrink_steps else None

    def _refuse_if_endless(self, seen: ResultPair) -> None:
        if seen.before.stopped and seen.after.stopped:
            script = self._executor.scripts[0]
            raise SqlError(script.file, script.statements[0].line, f"both queries were {seen.before.error}")

    def _conclusion(self) -> Comparison:
        witnesses = sorted(self._witnesses, key=lambda witness: not witness.tables)
        if witnesses and not witnesses[-1].tables and not (self._agreed or witnesses[-1].cause):
            # The queries differed with rows as well, every time.
            witnesses[-1] = witnesses[-1].model_copy(update={"shape": "any data"})
        if self._contract:
            witnesses.append(contract_witness(self._executor, self._contract))
        undetermined = [f"{SIDES[side]} {note}" for side, note in sorted(self._oracle.undetermined.items())]
        if self._oracle.ordered.count(True) == 1:
            undetermined.append(
                f"{SIDES[self._oracle.ordered.index(False)]} has no ORDER BY, so order was not compared."
            )
        return Comparison(
            engine=self._executor.engine,
            witnesses=witnesses,
            data_sets=self._tried,
            before_returned_rows=self._returned_rows[0],
            after_returned_rows=self._returned_rows[1],
            found_no_rows=not (witnesses or self._fruitful or self.time_limits or self._failures),
            undetermined=undetermined,
            open_choices=self._oracle.open_choices(),
            masked=list(dict.fromkeys(self._oracle.mask.values())),
            shortfalls=[*self.time_limits, *self._blind_spots()],
            caveats=list(self._caveats()),
        )

    def _blind_spots(self) -> Iterator[str]:
        if self.time_limits:
            return  # The other shortfalls would only be its consequences.
        space = self._executor.space
        has_inputs = space.targets or self._executor.parameters or self.edit.reads_tables
        for script in self._executor.scripts:
            for text in (text for text in script.texts if text != f":{DRAWN}"):
                if isinstance(statement := parse(text, script.engine), Unparsed):
                    lost = "Its ORDER BY, LIMIT and use of the clock were not examined"
                    yield f"{script.file} was run but could not be parsed, because {statement.reason}. {lost}."
        for table, why in self._executor.unfilled().items():
            yield f"No legal row was found for {table}: {why.rstrip('.')}."
        # Generated keys often collide, and the schema refuses both writes. Enough others make up for that.
        if len(self._failures) * 2 > self._tried and self._writes < self._executor.effort.data_sets / 3:
            failures = counted(len(self._failures), "data set")
            yield f"The queries failed on {failures} of {self._tried:,}: {self._failures[-1].rstrip('.')}."
        elif not (self._witnesses or any(self._returned_rows)) and has_inputs:
            yield "Neither query returned or wrote a row on any data set."
        elif not (self._witnesses or self._fruitful) and space.targets:
            yield "No data set made either query answer otherwise than it does without generated rows."
        # A witness ends the search early, and then small results say nothing of what it could reach.
        most_returned = 0 if self._witnesses else self._most_returned
        for count in unreached_counts(self._executor.scripts, space, self.edit, most_returned):
            yield f"A count or LIMIT of {count:,} is more rows than any data set gave, and could hide a difference."
        if self._oracle.mask and changes_a_value_of_chance(self.edit):
            yield "The edit is in a value that differs from run to run, which cannot be compared."

    def _caveats(self) -> Iterator[str]:
        first, second = (script.labels for script in self._executor.scripts)
        if alone := [label for name, label in {**first, **second}.items() if (name in first) != (name in second)]:
            yield f"Only one query has the parameter {', '.join(alone)}."
        if dated := [parameter.label for parameter in self._executor.parameters if parameter.given_dates]:
            yield f"No time of day was tried for {listed(dated)}, as the callers were seen to send only dates."
