"""Runs a release that reads or writes rows on generated ones: what it fails on, changes and leaves unfilled.

A migration tool takes seconds to start, so there is one rich data set, and few more runs to make a witness small.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from harness.checks.database.hazards import Sighted
from harness.checks.database.migration_scripts import Place, Step, likeliest_step
from harness.checks.database.releases import Pass, Release
from harness.core.rehearsal import Hazard
from harness.core.text import listed, lower_words
from harness.dialects.objects import SchemaObject, bare_name
from harness.evidence.generator.tables import DataSet, Row, Table
from harness.evidence.rehearse import safer
from harness.evidence.rehearse.backfills import backfill_harms
from harness.evidence.rehearse.rows import Harm, MigrationRows, RowValues
from harness.evidence.rehearse.variants import with_parents, with_variants

_MAY_WRITE = ("select", "do", "call", "copy")
_MOST_ROUNDS = 3
"""Code may read a further table only once it has found rows in the first."""
_HALVING_RUNS = 8
_MIXED_DATA_SETS = 3
_LARGEST_BATCH = 2_000
_CONSTANT = re.compile(r"""(["'`])((?:(?!\1)[^\n\\]){0,40})\1|(?<![\w.])(\d{1,15}(?:\.\d+)?)\b""")
_LIMIT = re.compile(r"(?i)\b(?:LIMIT|FETCH\s+(?:FIRST|NEXT))\s+'?(\d{1,9})\b")


@dataclass
class BackfillResult:
    found: list[Sighted] = field(default_factory=list)
    rows: int = 0
    """In the rich data set."""
    shortfall: str = ""
    caveats: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Trial:
    run: Pass
    harms: Sequence[Harm] = ()
    wrote: bool = False
    left_empty: Collection[tuple[str, str | None]] = ()
    """The tables and columns in which some row has no value afterwards."""


def touches_rows(release: Release) -> bool:
    return any(step.sql.is_query or step.sql.is_unread_query or step.sql.kind in _MAY_WRITE for step in release.steps)


def try_on_rows(release: Release, witnesses: Sequence[str] = ()) -> BackfillResult:
    """`witnesses` are statements that insert further rows to try."""
    search = _Search(release)
    for _ in range(_MOST_ROUNDS):
        with ExitStack() as stack:
            database = stack.enter_context(release.start()).database
            rows = stack.enter_context(database.migration_rows(search.hints(database.catalog().all("column"))))
            if search.run(rows, witnesses):
                return search.result
    search.result.shortfall = f"After {_MOST_ROUNDS} runs it still read tables that had no rows."
    return search.result


class _Search:
    def __init__(self, release: Release) -> None:
        self._release, self.result = release, BackfillResult()
        self._sent = {step.sql.shape: step.sql for step in release.steps}
        self._source = release.source
        code = release.source or "\n".join(step.sql.text for step in release.steps)
        self._words = lower_words(code)
        self._words |= {re.sub(r"(?<=[a-z])(?=[A-Z])", "_", word).lower() for word in re.findall(r"\w+", code)}
        self._words |= {part for word in self._words for part in word.split("__")}
        self._strings = [match[2] for match in _CONSTANT.finditer(code) if match[2]]
        self._seen: set[object] = set()

    def hints(self, columns: Sequence[SchemaObject]) -> list[str]:
        """What it sent, and its source's constants as if each column that it names were compared with them."""
        tables = {table for sql in self._sent.values() for table in sql.tables}
        named = {each.bare_name for each in columns if bare_name(each.owner) in tables} & self._words
        return [*(sql.text for sql in self._sent.values()), *(self._comparison(name) for name in sorted(named))]

    def run(self, rows: MigrationRows, witnesses: Sequence[str]) -> bool:
        """False if it turns out to read tables that `rows` does not fill."""
        texts = [sql.text for sql in self._sent.values()]
        self._rows = rows
        limits = [int(size) for text in texts for size in _LIMIT.findall(text)]
        batch = max((size for size in limits if size <= _LARGEST_BATCH), default=0)
        if max(limits, default=0) > batch:
            self.result.caveats = [f"A migration works in batches of {max(limits):,} rows, and only one batch was run."]
        rich = rows.legal(with_variants(rows.space, rows.plain, self._used(rows), self._words, twins=batch + 2))
        first = self._try(rich)
        known = {table for sql in self._sent.values() for table in sql.tables}
        self._sent |= {step.sql.shape: step.sql for step in first.run.steps if not step.sql.tables <= known}
        if len(self._sent) > len(texts):
            return False
        self.result.rows = len(rich)
        for witness in dict.fromkeys(witnesses):
            self._note(self._try(witness), witness)
        if first.run.failure:
            self.result.shortfall = "It fails on the generated rows, so what it writes was not seen."
            if first.run.failure.place not in self._seen:
                self._note(*self._narrowed(rich, first))
            return True
        self._note_harms(rich, first)
        if unfilled := [table.name for table in rows.space.targets if not self._has_rows(rich, table.name)]:
            self.result.shortfall = f"No row could be generated for {listed(unfilled)}."
        elif not first.wrote and rich.rows and not self._writes_on_other_rows():
            self.result.shortfall = "It changed none of the generated rows, so what it writes was not seen."
        return True

    def _used(self, rows: MigrationRows) -> list[Table]:
        """The tables that it reads or writes, and not those that it only alters. Behind a function, that may be any."""
        text = " ".join(sql.text for sql in self._sent.values() if not sql.definition)
        words = lower_words(text)
        return [table for table in rows.space.targets if bare_name(table.name) in words] or rows.space.targets

    def _has_rows(self, data: DataSet, table: str) -> bool:
        return any(row.table.name == table for row in (*data.rows, *self._rows.space.existing))

    def _writes_on_other_rows(self) -> bool:
        """One that only moves a sequence has no rows to change, and one that adds rows of its own did on none."""
        queries = [step.sql for step in self._release.steps if step.sql.is_query]
        if not queries or any(sql.kind == "insert" and not sql.reads for sql in queries) or self.result.found:
            return True
        for _, data in zip(range(_MIXED_DATA_SETS), self._rows.mixed(), strict=False):
            self._note(trial := self._try(data), self._rows.sql(data))
            if trial.wrote or trial.run.failure:
                return True
        return False

    def _comparison(self, column: str) -> str:
        """The constants nearest to a mention of the column come first."""
        mentions = [match.start() for match in re.finditer(re.escape(column), self._source, re.IGNORECASE)] or [0]
        found = sorted(
            _CONSTANT.finditer(self._source), key=lambda each: min(abs(each.start() - at) for at in mentions)
        )
        values = (each[3] or "'" + each[2].replace("'", "''") + "'" for each in found if each[2] != column)
        return f'SELECT "{column}" IN ({", ".join(dict.fromkeys(values)) or "NULL"})'

    def _try(self, data: DataSet | str) -> _Trial:
        with self._release.start() as deployment:
            before = self._rows.load(data, deployment.database)
            if (run := deployment.up()).failure:
                return _Trial(run)
            after, space = before.read_again(), self._rows.space
            harms, wrote = before.losses(after), before.size != after.size
            empty = set[tuple[str, str | None]]()
            for name, pairs in before.pairs(after).items():
                empty.update((name, column) for _, now in pairs for column, value in now.items() if not value)
                wrote |= any(was.get(column) != value for was, now in pairs for column, value in now.items())
                if table := space.tables.get(name):
                    harms[:0] = backfill_harms(space, table, pairs, self._strings)
            return _Trial(run, list(dict.fromkeys(harms)), wrote, empty)

    def _narrowed(self, data: DataSet, failing: _Trial) -> tuple[_Trial, str]:
        """After the two likeliest guesses, it halves the variants. A half that passes is taken to blame the other."""
        plain = [row for row in data.rows if row in self._rows.plain.rows]
        suspects = sorted((row for row in data.rows if row not in plain), key=_is_without_nulls)
        with_null = [row for row in suspects[:1] if not _is_without_nulls(row)]
        for guess in filter(None, (with_null, plain)):
            if (trial := self._try(few := with_parents(data, guess))).run.failure:
                return trial, self._rows.sql(few)
        smallest = data
        for runs_left in reversed(range(_HALVING_RUNS)):
            tried = suspects[: max(len(suspects) // 2, 1)] if runs_left else suspects
            if not tried or len(few := with_parents(data, [*plain, *tried])) == len(smallest):
                break
            if (trial := self._try(few)).run.failure:
                suspects, smallest, failing = tried, few, trial
            else:
                suspects = suspects[len(tried) :]
        return failing, self._rows.sql(smallest)

    def _note_harms(self, data: DataSet, trial: _Trial) -> None:
        """One more run tries the few rows that showed them."""
        harms = [harm for harm in trial.harms if harm not in self._seen]
        showing = [_row_like(data, harm.table, values) for harm in harms for values in harm.rows]
        if showing:
            few = with_parents(data, [row for row in showing if row])
            again = self._try(few)
            # Alone, a row shows that it stays empty, and no longer why it should not.
            unfilled = (harm for harm in harms if harm.kind == "missing_backfill" and harm.rows)
            left = [harm for harm in unfilled if (harm.table, harm.column) in again.left_empty]
            self._note(_Trial(again.run, [*again.harms, *left]), self._rows.sql(few))
        self._note(trial, self._rows.sql(data))

    def _note(self, trial: _Trial, rows: str) -> None:
        if (failure := trial.run.failure) and failure.place not in self._seen:
            self._seen.add(failure.place)
            message = f"It fails on these legal rows: {failure.cause}."
            hazard = Hazard(kind="fails_on_data", line=0, message=message, rows=rows, safer=safer.HANDLE_ROWS)
            self.result.found.append(Sighted(hazard, failure.place))
        for harm in (harm for harm in trial.harms if harm not in self._seen):
            self._seen.add(harm)
            step = step_behind(harm, trial.run.steps)
            place = step.place if step else Place(self._release.pieces[0], None)
            hazard = harm.hazard.model_copy(update={"rows": rows})
            self.result.found.append(Sighted(hazard, place, step.sql.without_values if step else ""))


def step_behind(harm: Harm, steps: Sequence[Step]) -> Step | None:
    kinds = ("alter", "drop", "delete", "truncate") if harm.is_removal else ("update", "merge", "do", "call")
    return likeliest_step(steps, filter(None, [harm.table, harm.column]), kinds)


def _row_like(data: DataSet, table: str, values: RowValues) -> Row | None:
    """The server may spell some of a generated row's values in another way."""
    rows = (row for row in data.rows if row.table.name == table)
    return max(
        rows,
        key=lambda row: sum(
            values.get(each.quoted, "") == row.values[name] for name, each in row.table.columns.items()
        ),
        default=None,
    )


def _is_without_nulls(row: Row) -> bool:
    return None not in row.values.values()
