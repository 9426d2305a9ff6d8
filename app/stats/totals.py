"""The sums, as the JSON that `querywright stats --json` prints and as tables."""

import statistics
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Literal

from app.round.pull_records import PullRecord
from app.stats.history import RecordedRun, RunHistory
from harness.core.records import Record
from harness.core.text import counted
from harness.report.tables import text_table


class RunTotals(Record):
    kind: str
    model: str
    runs: int
    outcomes: dict[str, int]
    seconds: float
    median_seconds: float
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost_usd: float


class PullTotals(Record):
    kind: str
    open: int
    merged: int
    closed: int
    rounds: int


class Stats(Record):
    version: Literal[1] = 1
    runs: list[RunTotals]
    pulls: list[PullTotals]
    unreadable: int


def sum_up(history: RunHistory) -> Stats:
    def kind_and_model(run: RecordedRun) -> tuple[str, str]:
        return run.kind, run.model

    runs = groupby(sorted(history.runs, key=kind_and_model), key=kind_and_model)
    pulls = groupby(sorted(history.pulls, key=lambda pull: pull.kind), key=lambda pull: pull.kind)
    return Stats(
        runs=[_run_totals(list(group)) for _, group in runs],
        pulls=[_pull_totals(list(group)) for _, group in pulls],
        unreadable=history.unreadable,
    )


def render_stats(stats: Stats) -> str:
    runs = [[each.kind, each.model or "(none)", *_figures(each)] for each in stats.runs]
    outcomes = [
        [each.kind, each.model or "(none)", *map(str, pair)] for each in stats.runs for pair in each.outcomes.items()
    ]
    pulls = [[each.kind, *map(str, (each.open, each.merged, each.closed, each.rounds))] for each in stats.pulls]
    cost = sum(each.cost_usd for each in stats.runs)
    parts = [
        _table(["kind", "model", "runs", "median time", "tokens in", "cached", "out", "cost"], runs),
        _table(["kind", "model", "outcome", "runs"], outcomes),
        _table(["pull requests", "open", "merged", "closed", "rounds"], pulls),
        f"{counted(sum(each.runs for each in stats.runs), 'run')}, ${cost:,.2f} in all.",
        f"{counted(stats.unreadable, 'record')} could not be read." if stats.unreadable else "",
    ]
    return "\n\n".join(filter(None, parts))


def _figures(totals: RunTotals) -> list[str]:
    tokens = (f"{count:,}" for count in (totals.input_tokens, totals.cached_tokens, totals.output_tokens))
    return [f"{totals.runs:,}", f"{totals.median_seconds:,.0f} s", *tokens, f"${totals.cost_usd:,.2f}"]


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(text_table(columns, rows, most=len(rows))) if rows else ""


def _run_totals(runs: Sequence[RecordedRun]) -> RunTotals:
    usages = [run.usage for run in runs]
    return RunTotals(
        kind=runs[0].kind,
        model=runs[0].model,
        runs=len(runs),
        outcomes=dict(Counter(run.status for run in runs).most_common()),
        seconds=round(sum(usage.seconds for usage in usages), 1),
        median_seconds=statistics.median([usage.seconds for usage in usages if usage.seconds] or [0.0]),
        input_tokens=sum(usage.input_tokens for usage in usages),
        cached_tokens=sum(usage.cached_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        cost_usd=round(sum(run.cost_usd for run in runs), 6),
    )


def _pull_totals(pulls: Sequence[PullRecord]) -> PullTotals:
    fates = Counter(pull.fate for pull in pulls)
    rounds = sum(pull.rounds for pull in pulls)
    return PullTotals(
        kind=pulls[0].kind, open=fates["open"], merged=fates["merged"], closed=fates["closed"], rounds=rounds
    )
