"""The search as a whole: which scenarios are tried, and what is said at the end."""

import itertools
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from random import Random

from harness.core.replay import CallWitness, Line, QueryCount, Replay
from harness.core.text import counted
from harness.dialects.registry import dialect_of
from harness.evidence.deadline import Deadline, until_out_of_time
from harness.evidence.generator.hints import read_hints
from harness.evidence.generator.shrinking import shrink
from harness.evidence.generator.tables import DataSet
from harness.evidence.replay.differences import TreeDifference
from harness.evidence.replay.interfaces import NotReplayable
from harness.evidence.replay.interruptions import Interruptions, no_longer_locked
from harness.evidence.replay.judge import CallJudge, Outcomes
from harness.evidence.replay.messages import CallReply, OtherCommand, StoppedCall
from harness.evidence.replay.multiplying import SIZES, Multiplying
from harness.evidence.replay.scenarios import Scenarios
from harness.evidence.replay.sides import BothCalls, Scenario
from harness.evidence.replay.witnesses import call_witness
from harness.sql.parse import Sql

DATA_SETS = 320
# By then most branches have run, and their statements say more about the rows that matter.
_LEARNING = 40
_LEAST_REACHED = 0.1
_LEAST_RUNS_OF_A_LINE = 4
_MOST_SHRINKING_STEPS = 120
_MOST_PARENT_ROWS = 25
_MOST_NEIGHBOURS = 100
_SAYS_LITTLE = re.compile(
    r"(?:Type|Value|Key|Index|Attribute|Lookup|Range|Reference|ZeroDivision|Data|Database)?Error|HTTP.*"
)


@dataclass(frozen=True)
class ChangedCode:
    """What the search is told of the patch."""

    lines: Set[Line]
    """Reaching one of these on the patch is reaching the change."""
    base_lines: Set[Line]
    wording: Set[str]
    """The words that the patch adds to its source, or takes out."""
    sorts: bool
    """Whether the base's version of the changed code sorts anything itself."""
    rivals: Callable[[Set[str]], Sequence[str]] = lambda _: ()
    """The project's other functions that may write to those tables."""
    changes_a_handler: bool = False
    """Whether the base's version catches errors, so that the patch may have changed which."""
    statements: tuple[Sequence[Set[Line]], Sequence[Set[Line]]] = ((), ())
    """The lines of each statement that is to be run, on the base and on the patch."""
    names: Sequence[str] = ()
    """Those in the changed function, with those in its conditions first. Some stand for columns."""
    has_reference: bool = False
    """A reference stands in the base's place. It speaks for the whole call, and only for what that gives."""

    def is_reached(self, outcomes: Outcomes) -> bool:
        old, new = (set(each.reply.lines) for each in outcomes)
        is_anywhere = self.has_reference or not (self.lines or self.base_lines)
        return bool(is_anywhere or old & self.base_lines or new & self.lines)


class ReplaySearch:
    def __init__(
        self, calls: BothCalls, stop: StoppedCall, own: Scenario, code: ChangedCode, deadline: Deadline
    ) -> None:
        """`own` is the test's scenario."""
        self._calls, self._stop, self._own, self._code, self._deadline = calls, stop, own, code, deadline
        self._judge = CallJudge(calls, code.wording)
        self._sent: tuple[dict[str, Sql], dict[str, Sql]] = ({}, {})
        self._lines: tuple[Counter[Line], Counter[Line]] = (Counter(), Counter())
        self._witnesses: dict[str, CallWitness] = {}
        self._shared_crashes: set[str] = set()
        self._crash_of_the_witness = ""
        self._parents = [own]
        self._multiplying = Multiplying(calls, code.is_reached, deadline)
        self._interruptions = Interruptions(calls, self._judge, self._rivals)
        self._sends_the_same = False
        self._reached = 0
        self._surplus_lines: set[int] = set()
        """How many more the patch ran than the base. While both take the same way, that is always as many."""
        self._reads_clock = self._uses_servers_clock = False
        self._counts: list[QueryCount] = []
        self._store = calls.patch.store
        self._data_sets = min(DATA_SETS, self._store.effort.most_data_sets or DATA_SETS)

    def run(self, first: Outcomes) -> Replay:
        """`first` is what the test's own scenario gave, in the last call that was made."""
        shortfalls: list[str] = []
        self._learn()
        if self._code.has_reference and self._judge.apparent(self._own, first) and self._judge.confirmed(self._own):
            raise NotReplayable("it disagrees with the patch on the case's own rows")
        self._interruptions.unlocked = no_longer_locked(*self._last_sent)
        begins = any(each.kind in ("begin", "start") for each in self._last_sent[0])
        old, new = ([each.text for each in side] for side in self._last_sent)
        self._sends_the_same = old == new
        uses_the_database = any(self._sent) or bool(self._stop.references)
        late: list[str] = []
        with until_out_of_time(late, self._deadline.statement_seconds):
            try:
                if self._store.has_transactions:
                    self._look_at_connections(first)
                self._examine(self._own, first)
                if uses_the_database:
                    self._multiply(self._own)
                    self._search()
                    is_found = "n_plus_one" in self._witnesses
                    if not is_found and (few := self._multiplying.asking_most(self._own)) is not self._own:
                        self._multiply(few)
                    if not self._code.has_reference:
                        self._interrupt()
            except NotReplayable as error:
                shortfalls.append(f"Replay ended early: {error}.")
        shortfalls += late
        # The base crashes so on other generated rows, so they hold a value that the application does not write.
        if self._crash_of_the_witness in self._shared_crashes and self._witnesses["error"].is_generated:
            del self._witnesses["error"]
        if uses_the_database and not shortfalls and self._reached < self._data_sets * _LEAST_REACHED:
            shortfalls.append(f"The change was reached on only {counted(self._reached, 'data set')}.")
        if not self._code.has_reference:
            shortfalls += self._store.blind_spots(*(list(side.values()) for side in self._sent))
        varying = sorted({".".join(path) for path in self._judge.noise.paths})
        often = [sorted(line for line, count in side.items() if count >= _LEAST_RUNS_OF_A_LINE) for side in self._lines]
        return Replay(
            call=self._stop.call,
            witnesses=list(self._witnesses.values()),
            data_sets=self._reached,
            uses_the_database=uses_the_database,
            ran_out_of_time=bool(late),
            base_lines=often[0],
            lines=often[1],
            shapes=frozenset([*self._sent[0], *self._sent[1]]),
            took_other_ways=len(self._surplus_lines) > 1 or self._sent[0].keys() != self._sent[1].keys(),
            loses_a_lock=bool(self._interruptions.unlocked),
            hides_transactions=self._stop.had_a_transaction and bool(first[0].writes) and not begins,
            schedules=self._interruptions.schedules,
            unraced=self._interruptions.unraced,
            failed_writes=self._interruptions.failed_writes,
            query_counts=self._counts,
            shortfalls=shortfalls,
            caveats=[f"Not compared, since it differs between two runs: {', '.join(varying[:8])}."] if varying else [],
        )

    def _rivals(self, tables: Set[str]) -> Sequence[str]:
        """A call that still sends the same statements, in the same transactions, meets other functions as it did."""
        is_unchanged = self._sends_the_same and self._sent[0].keys() == self._sent[1].keys()
        return self._code.rivals(tables) if self._stop.calls_rivals and not is_unchanged else ()

    def _learn(self) -> None:
        """From the statements so far: which tables and values matter."""
        known = sum(map(len, self._sent))
        self._last_sent = self._calls.statements()
        for seen, sent in zip(self._sent, self._last_sent, strict=True):
            seen.update(
                {each.shape: each for each in reversed(sent) if _is_about_rows(each) and each.shape not in seen}
            )
        if known and known == sum(map(len, self._sent)):
            return
        old, new = (list(side.values()) for side in self._sent)
        self._uses_servers_clock = any(read_hints([each.text], each.dialect).uses_clock for each in (*old, *new))
        self._judge.base_sorts = self._code.sorts or any("order by" in each.shape for each in old)
        shared = {table: self._calls.shared_columns(table) for table in self._own.tables}
        self._scenarios = Scenarios(self._calls.patch.store, self._own, self._stop, (old, new), shared)

    def _search(self) -> None:
        learning, every = _LEARNING * self._data_sets // DATA_SETS, self._store.effort.generated_every
        # Code that creates what is missing runs only without the test's rows, which chance seldom takes away.
        for emptied in self._scenarios.with_each_table_emptied() if not self._reached else ():
            self._deadline.check()
            self._try(emptied)
        # A branch mostly hangs on one cell, which chance seldom picks among all those that a request reads.
        for neighbour in itertools.islice(self._scenarios.with_one_cell_changed(self._code.names), _MOST_NEIGHBOURS):
            if self._has_run_everything():
                break
            self._deadline.check()
            self._try(neighbour)
        for number in range(self._data_sets):
            self._deadline.check()
            if number == 2 * _LEARNING and self._reached < _LEAST_RUNS_OF_A_LINE:
                return  # As with a mock that works only once.
            if number == learning:
                self._learn()
            random = Random(number)
            if number % every == every - 1:
                scenario = self._scenarios.generated(number // every, random)
            else:
                scenario = self._scenarios.mutated(random.choice([self._own, random.choice(self._parents)]), random)
            if scenario and number % 5 < 2:
                scenario = self._scenarios.with_other_options(scenario, random)
            if scenario and self._uses_servers_clock:
                # The server's clock cannot be stopped, so ours keeps up with it.
                scenario = replace(scenario, clock=self._own.clock + time.monotonic() - self._deadline.started_at)
            elif scenario and self._reads_clock and number >= learning and number % 3 == 0:
                scenario = self._scenarios.at_another_time(scenario, number // 3)
            if scenario and not self._try(scenario) and (scenario := self._scenarios.repaired(scenario, random)):
                self._try(scenario)

    def _has_run_everything(self) -> bool:
        sides = zip(self._lines, self._code.statements, strict=True)
        return all(not lines.isdisjoint(seen) for seen, statements in sides for lines in statements)

    def _try(self, scenario: Scenario) -> Outcomes | None:
        if outcomes := self._calls.run(scenario):
            self._examine(replace(scenario, tables=self._calls.patch.rows), outcomes)
        return outcomes

    def _examine(self, scenario: Scenario, outcomes: Outcomes) -> None:
        old, new = outcomes
        if old.reply.problem or new.reply.problem or (self._code.has_reference and old.reply.is_crash):
            return
        self._reads_clock |= old.reply.read_clock or new.reply.read_clock
        if _crash(old.reply) and _crash(old.reply) == _crash(new.reply):
            self._shared_crashes.add(_crash(new.reply))
        is_new = any(
            not seen[line] for seen, each in zip(self._lines, outcomes, strict=True) for line in each.reply.lines
        )
        # A call that crashes on both sides shows nothing of the lines that it got to.
        counts = not (old.reply.is_crash and new.reply.is_crash)
        for seen, each in zip(self._lines, outcomes, strict=True):
            seen.update(each.reply.lines if counts else ())
        is_reached = counts and self._code.is_reached(outcomes)
        is_small = len(self._scenarios.rows_of(scenario)) <= len(self._scenarios.rows_of(self._own)) + _MOST_PARENT_ROWS
        if is_reached:
            self._reached += 1
            self._surplus_lines.add(len(new.reply.lines) - len(old.reply.lines))
            if is_small and not (old.reply.raised or new.reply.raised):
                if self._store.has_transactions:
                    self._interruptions.consider(scenario, outcomes)
                if abs(scenario.clock - self._own.clock) < self._deadline.seconds:
                    self._parents += [scenario] * (10 if is_new else 1)
                    self._multiplying.consider(scenario, outcomes, runs_a_new_line=is_new)
        found = self._judge.apparent(scenario, outcomes)
        if not found:
            if is_reached:
                self._judge.note_equal_texts(outcomes)
            self._look_at_commits(scenario, outcomes)
        elif (cause := _cause(found[0], outcomes)) not in self._witnesses and any(
            self._judge.is_about_data(each, outcomes) for each in found
        ):
            self._confirm(scenario, cause)

    def _confirm(self, scenario: Scenario, cause: str) -> None:
        if not (confirmed := self._judge.confirmed(scenario)) or _cause(confirmed[0][0], confirmed[2]) != cause:
            return
        kind, scenario = confirmed[0][0].kind, confirmed[1]

        def differs(smaller: Scenario) -> bool:
            outcomes = self._calls.run(smaller, exactly=kind == "order")
            return outcomes is not None and any(each.kind == kind for each in self._judge.apparent(smaller, outcomes))

        found, scenario, outcomes = self._judge.confirmed(self._shrunk(scenario, differs)) or confirmed
        first = found[0]
        is_whole = len(first.path) == 1 or first.path[0] == "tables" or first.words is not None
        before, after = (first.before, first.after) if is_whole else (each.aspects[first.path[0]] for each in outcomes)
        aspect = ".".join(first.path if is_whole else first.path[:1])
        if cause == "error":
            self._crash_of_the_witness = _crash(outcomes[1].reply)
        kind_of_finding = "atomicity" if cause == "atomicity" else first.kind
        part = "" if is_whole else next((key for key in reversed(first.path[1:]) if key.isidentifier()), "")
        self._note(
            cause, scenario, outcomes, kind=kind_of_finding, aspect=aspect, before=before, after=after, part=part
        )

    def _shrunk(self, scenario: Scenario, holds: Callable[[Scenario], bool]) -> Scenario:
        steps = iter(range(_MOST_SHRINKING_STEPS, 0, -1))

        def holds_on(data: DataSet) -> bool:
            self._deadline.check_while_shrinking()
            smaller = self._scenarios.with_rows(scenario, data)
            return bool(smaller and next(steps, 0) and holds(smaller))

        return self._scenarios.with_rows(scenario, shrink(self._scenarios.rows_of(scenario), holds_on)) or scenario

    def _note(self, cause: str, scenario: Scenario, outcomes: Outcomes, **seen: object) -> None:
        witness = call_witness(
            self._stop, outcomes[1].reply.call, scenario, self._scenarios, self._calls.patch.store, seen
        )
        self._witnesses.setdefault(cause, witness.model_copy(update={"lines": outcomes[1].reply.lines}))

    def _look_at_commits(self, scenario: Scenario, outcomes: Outcomes) -> None:
        """The same rows are written, but the patch leaves it to its caller to commit them."""
        old, new = outcomes
        if "commit" not in self._witnesses and old.committed == old.tables and new.committed != new.tables:
            seen = {"aspect": "commits", "before": old.committed, "after": new.committed}
            self._note("commit", scenario, outcomes, kind="atomicity", **seen)

    def _look_at_connections(self, first: Outcomes) -> None:
        query = self._calls.patch.store.leftovers_query([each for side in self._last_sent for each in side])
        left = []
        for side in (self._calls.base, self._calls.patch):
            side.test.send(OtherCommand(do="ask", query=query))
            held = side.test.receive(CallReply).result
            left.append([str(each) for each in held] if isinstance(held, list) else [])
        if {each.partition(" = ")[0] for each in left[1]} - {each.partition(" = ")[0] for each in left[0]}:
            self._note("leftovers", self._own, first, kind="values", aspect="connection", before=left[0], after=left[1])

    def _multiply(self, few: Scenario) -> None:
        """Random rows are too few to show a query for each row, or a threshold."""
        counts, whole, last, tables = [], [], None, self._multiplying.tables(few, self._scenarios)
        for times in SIZES:
            scenario = self._scenarios.multiplied(few, times, tables)
            if scenario and not self._calls.patch.load(scenario.tables):
                scenario = self._scenarios.repaired(scenario, Random(times))
            self._calls.statements()
            if not (scenario and (outcomes := self._calls.run(scenario))):
                return
            scenario = replace(scenario, tables=self._calls.patch.rows)
            self._learn()
            counts.append([sum(each.is_query for each in side) for side in self._last_sent])
            if not any(each.reply.raised or each.reply.problem for each in outcomes):
                whole.append(QueryCount(before=counts[-1][0], after=counts[-1][1], lines=outcomes[1].reply.lines))
            last = last or (scenario, outcomes)
            self._examine(scenario, outcomes)
        self._counts = whole if len(whole) == len(SIZES) else self._counts
        if last and self._multiplying.grows_with_the_rows(few, counts):
            whose = "the test's" if few is self._own else "the first"
            sizes = [f"with {times} times {whose} rows" for times in SIZES]
            before, after = (dict(zip(sizes, map(str, side), strict=True)) for side in zip(*counts, strict=True))
            self._note("n_plus_one", *last, kind="n_plus_one", aspect="statements", before=before, after=after)

    def _interrupt(self) -> None:
        found = self._interruptions.hazards(self._scenarios, self._deadline)
        is_alike = self._code.changes_a_handler and self._sent[0].keys() == self._sent[1].keys()
        for each in itertools.chain(self._interruptions.unhandled() if is_alike else (), found):
            self._note(each.kind, each.scenario, each.outcomes, kind=each.kind, aspect=each.aspect, **vars(each.seen))


def _crash(reply: CallReply) -> str:
    """The name of an error that says by itself which value is wrong, such as an unknown time zone. Else empty."""
    return reply.raised if reply.is_crash and not _SAYS_LITTLE.fullmatch(reply.raised) else ""


def _is_about_rows(sql: Sql) -> bool:
    return sql.is_query or sql.kind in dialect_of(sql.dialect).own_verbs


def _cause(difference: TreeDifference, outcomes: Outcomes) -> str:
    """One edit shows in many ways. Those are told apart that a fix would hardly intend along with other values."""
    old, new = outcomes
    if old.reply.raised and new.reply.raised and new.tables and not old.tables:
        return "atomicity"
    is_apart = difference.kind in ("order", "contract") or (difference.kind == "error" and difference.after)
    return difference.kind if is_apart else "result"
