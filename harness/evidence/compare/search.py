"""The search: draw data sets, vary the fruitful ones, and shrink each difference to a witness."""

import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from random import Random

from harness.core.comparison import Comparison, Shape, Witness
from harness.core.text import counted, listed
from harness.databases.psql import SqlError
from harness.evidence.compare.arena import Arena, Trial
from harness.evidence.compare.edit import Edit
from harness.evidence.compare.judge import SIDES, Judge, Observation
from harness.evidence.compare.parameters import draw_values
from harness.evidence.compare.queries import Limits
from harness.evidence.compare.shapes import UNEXPLAINED, Cause, Shows, explain, simplify
from harness.evidence.compare.witnesses import contract_changes, contract_witness, row_witness
from harness.evidence.generator.drafts import draft, vary
from harness.evidence.generator.shrinking import shrink
from harness.evidence.generator.tables import DataSet

_PERSISTENCE = 8
"""How many times the usual number of data sets to try where the queries count rows, or seldom return any."""
_PROBE_EVERY = 12
"""One in so many data sets on which the queries agree is checked for an undetermined order or LIMIT."""


class Search:
    def __init__(self, arena: Arena, limits: Limits) -> None:
        self._arena, self._limits = arena, limits
        self._started = time.monotonic()
        self._empty = self._trial(DataSet(), Random(limits.seed))
        self._judge = Judge(arena, self._empty)
        self._edit = Edit(*arena.scripts)
        self._witnesses: dict[Shape, Witness] = {}
        self._witness_rows: dict[Shape, DataSet] = {}
        self._contract: Observation | None = None
        self._fruitful: list[Trial] = []
        """The trials on which a query answered otherwise than it does on empty tables."""
        self._baseline: Observation | None = None
        self._returned_rows = [0, 0]
        self._failures: list[str] = []
        self._tried = self._shrinks = self._probes = 0
        self._last_try: int | None = None
        self._endless = self._agreed = False

    def run(self) -> Comparison:
        self._baseline = self._judge.replay(self._empty)
        if self._baseline:
            self._refuse_if_endless(self._baseline)
            self._consider(self._baseline)
        while self.wants_more() and not self._is_late():
            random = Random(f"{self._limits.seed}/{self._tried}")
            proposal = self.propose(random)
            with self._arena.populated(proposal.data, random) as data:
                seen = self._observe(replace(proposal, data=data), random)
            self._consider(seen)
        return self._conclusion()

    def wants_more(self) -> bool:
        effort, material = self._arena.effort, self._arena.material
        if self._endless or self._shrinks >= effort.shrinks or not (material.targets or self._arena.parameters):
            return False
        if self._limits.one_witness and any("error" not in witness.kinds for witness in self._witnesses.values()):
            return False
        if self._last_try is not None:
            return self._tried < self._last_try
        hard = len(self._fruitful) < effort.data_sets / 3 or (effort.layers == 1 and material.hints.counts_groups())
        return self._tried < effort.data_sets * (_PERSISTENCE if hard else 1)

    def propose(self, random: Random) -> Trial:
        material = self._arena.material
        if self._fruitful and not self._witnesses and random.random() < 0.4 / self._arena.effort.layers:
            parent = random.choice(self._fruitful)
            data = vary(material, random, parent.data)
            return replace(parent, data=data) if random.random() < 0.7 else self._trial(data, random)
        # Small data sets come first, and keep coming: they are quick to shrink, and leave parents childless.
        number = self._tried - 1
        layers = 1 if number < 3 or number % 3 == 0 or self._witnesses else self._arena.effort.layers
        avoid = None if self._limits.one_witness else self._witness_rows
        return self._trial(draft(material, random, number, layers=layers, avoid=avoid), random)

    def _trial(self, data: DataSet, random: Random) -> Trial:
        return Trial(data, draw_values(self._arena.parameters, data, random))

    def _observe(self, trial: Trial, random: Random) -> Observation:
        """Where rows are dear to load, they get further draws of the parameters until the queries differ."""
        seen = self._judge.observe(trial)
        for _ in range(self._arena.effort.draws - 1 if trial.values else 0):
            if not self._judge.apparent(seen):
                again = self._judge.observe(self._trial(trial.data, random))
                seen = again if self._judge.apparent(again) or not seen.after.has_rows else seen
        return seen

    def _consider(self, seen: Observation) -> None:
        self._count(seen)
        if contract_changes(seen) and not (self._contract and self._contract.before.has_rows):
            self._contract = seen
        if found := self._judge.apparent(seen):
            # In a search for one witness, an error is only the last resort, so the first will do.
            is_needless = found == "error" and self._limits.one_witness and self._witnesses
            if not is_needless and self._judge.confirmed(seen):
                self._keep(seen)
        elif self._is_worth_probing(seen):
            self._probes += 1
            self._judge.alternatives(seen)

    def _count(self, seen: Observation) -> None:
        self._tried += 1
        self._agreed |= not self._judge.apparent(seen)
        for side, result in enumerate(seen.results):
            self._returned_rows[side] += result.has_rows
        if seen.before.error and seen.after.error:
            self._failures.append(seen.after.error)
        elif self._baseline and any(
            now.wrote or now.returned.cells != then.returned.cells
            for now, then in zip(seen.results, self._baseline.results, strict=True)
        ):
            self._fruitful.append(seen.trial)

    def _is_worth_probing(self, seen: Observation) -> bool:
        judge = self._judge
        open_sides = [
            side for side in range(2) if (judge.ordered[side] or judge.cut[side]) and side not in judge.undetermined
        ]
        enough_rows = len(seen.after.returned.cells) > 1 or (
            any(judge.cut) and len(seen.trial.data) > 2 and seen.after.has_rows
        )
        return bool(open_sides) and enough_rows and self._probes < self._arena.effort.data_sets // _PROBE_EVERY

    def _keep(self, seen: Observation) -> None:
        cause = UNEXPLAINED if seen.trial.data.rows else Cause("empty")
        self._endless = seen.before.stopped or seen.after.stopped
        # The quick test may slide into a difference that is only undetermined. Then every step has to be confirmed.
        for careful in () if self._endless else (False, True):
            shows = self._same_difference(seen, careful=careful)
            data = simplify(shrink(seen.trial.data, shows), self._arena.material, shows)
            smallest = self._judge.replay(replace(seen.trial, data=data))
            if smallest and (careful or self._judge.confirmed(smallest)):
                seen, cause = smallest, self._cause(smallest.trial, shows)
                break
        shape = cause.shape
        # Shrinking is the dear part, so a large witness counts for more, and so does one that shows nothing new.
        self._shrinks += 1 + (shape in self._witnesses) + len(seen.trial.data) // 8 * 2
        found = self._judge.apparent(seen)
        known = self._witnesses.get(shape)
        if found and (known is None or self._limits.one_witness or (found == "error" and "error" not in known.kinds)):
            self._witnesses[shape] = row_witness(self._arena, seen, found, cause, self._edit, self._judge.mask.keys())
            self._witness_rows[shape] = seen.trial.data
            # With a difference in hand, only a short look for other shapes remains.
            self._last_try = self._last_try or self._tried + self._arena.effort.after_first_witness

    def _cause(self, trial: Trial, shows: Shows) -> Cause:
        with self._arena.merged(trial.data) as merged:
            if merged and not self._judge.apparent(self._judge.observe(trial)):
                return Cause("unmerged parts", "the parts have merged")
        cause = explain(trial.data, self._arena.material, self._edit, shows)
        return Cause("empty") if cause is UNEXPLAINED and not trial.data.rows else cause

    def _same_difference(self, seen: Observation, *, careful: bool) -> Shows:
        judge, found = self._judge, self._judge.apparent(seen)
        return self._test(
            seen, lambda again: judge.apparent(again) == found and (not careful or judge.confirmed(again))
        )

    def _test(self, seen: Observation, passes: Callable[[Observation], bool]) -> Shows:
        @functools.cache  # Shrinking comes upon the same rows by several paths.
        def shows(data: DataSet) -> bool | None:
            again = None if self._is_late(grace=1.5) else self._judge.replay(replace(seen.trial, data=data))
            return passes(again) if again else None

        return shows

    def _is_late(self, grace: float = 1.0) -> bool:
        overtime = self._limits.overtime if self._tried < self._arena.effort.data_sets or grace > 1 else 0.0
        return time.monotonic() - self._started > self._limits.seconds * grace + overtime

    def _refuse_if_endless(self, seen: Observation) -> None:
        if seen.before.stopped and seen.after.stopped:
            script = self._arena.scripts[0]
            raise SqlError(script.file, script.statements[0].line, f"both queries were {seen.before.error}")

    def _conclusion(self) -> Comparison:
        shortfalls = list(self._shortfalls())
        witnesses = sorted(self._witnesses.values(), key=lambda witness: not witness.tables)
        if witnesses and not witnesses[-1].tables and not (self._agreed or witnesses[-1].cause):
            # The queries differed with rows as well, every time.
            witnesses[-1] = witnesses[-1].model_copy(update={"shape": "any data"})
        if seen := self._contract:
            shows = self._test(seen, lambda again: again.before.has_rows and bool(contract_changes(again)))
            smallest = self._judge.replay(replace(seen.trial, data=shrink(seen.trial.data, shows)))
            witnesses.append(contract_witness(self._arena, smallest or seen))
        undetermined = [f"{SIDES[side]} {note}" for side, note in sorted(self._judge.undetermined.items())]
        if self._judge.ordered.count(True) == 1:
            undetermined.append(
                f"{SIDES[self._judge.ordered.index(False)]} has no ORDER BY, so order was not compared."
            )
        return Comparison(
            engine=self._arena.engine,
            witnesses=witnesses,
            data_sets=self._tried,
            before_returned_rows=self._returned_rows[0],
            after_returned_rows=self._returned_rows[1],
            undetermined=undetermined,
            open_choices=self._judge.open_choices(),
            masked=list(dict.fromkeys(self._judge.mask.values())),
            shortfalls=shortfalls,
            caveats=list(self._caveats()),
        )

    def _shortfalls(self) -> Iterator[str]:
        if self.wants_more():
            tried = counted(self._tried, "data set")
            yield f"The time limit of {self._limits.seconds:g} s ended the search after {tried}."
        for table, why in self._arena.unfilled().items():
            yield f"No legal row was found for {table}: {why.rstrip('.')}."
        if len(self._failures) * 2 > self._tried:
            failures = counted(len(self._failures), "data set")
            yield f"Both queries failed on {failures}: {self._failures[-1].rstrip('.')}."
        elif not (self._witnesses or any(self._returned_rows)):
            yield "Neither query returned or wrote a row on any data set."
        if (beyond := self._arena.material.hints.beyond_reach()) and self._concerns_edit(beyond):
            yield f"A count or LIMIT of {beyond:,} is more rows than a data set holds."

    def _concerns_edit(self, count: int) -> bool:
        return bool({str(count), "limit", "offset", "order", "<", ">", "<=", ">="} & self._edit.words)

    def _caveats(self) -> Iterator[str]:
        first, second = (script.labels for script in self._arena.scripts)
        if alone := [label for name, label in {**first, **second}.items() if (name in first) != (name in second)]:
            yield f"Only one query has the parameter {', '.join(alone)}."
        if dated := [parameter.label for parameter in self._arena.parameters if parameter.given_dates]:
            yield f"No time of day was tried for {listed(dated)}, as the callers were seen to send only dates."
