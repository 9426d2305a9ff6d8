"""The figures of an output folder, as Markdown."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.solve.runs import Run, read_run
from harness.core.errors import QuerywrightError

_COLUMNS = (
    "Task",
    "Ending",
    "Solved",
    "Claimed but wrong",
    "Steps",
    "Tokens in",
    "Cached",
    "Tokens out",
    "Cost",
    "Time",
)


def report(output: Path) -> str:
    if not (agents := sorted(output.glob("*/"))):
        raise QuerywrightError(f"{output} holds no runs. Name the folder that --output filled.")
    return "\n\n".join(_section(agent) for agent in agents)


def _section(agent: Path) -> str:
    found = {folder.name: read_run(folder) for folder in sorted(agent.glob("*/"))}
    runs = [run for run in found.values() if run]
    right = [run for run in runs if run.solved]
    wrongly_claimed = [run for run in runs if run.attempt.claimed and not run.solved]
    rows = [
        _COLUMNS,
        ["---"] * len(_COLUMNS),
        *(
            [run.task, run.attempt.ending, _yes(run.solved), _yes(run in wrongly_claimed), *_spent([run])]
            for run in runs
        ),
        ["All", "", str(len(right)), str(len(wrongly_claimed)), *_spent(runs)],
    ]
    lines = [
        f"## {agent.name}\n",
        *(f"| {' | '.join(row)} |" for row in rows),
        f"\n- Solved: {_share(len(right), len(runs))}",
        f"- Claimed (verified, or by mini-swe-agent submitted) but wrong: {len(wrongly_claimed)}",
        f"- Right patches claimed: {_share(sum(run.attempt.claimed for run in right), len(right))}",
        f"- Model: {', '.join(sorted({run.attempt.model for run in runs} - {''})) or 'none'}",
    ]
    if unfinished := [name for name, run in found.items() if not run]:
        lines.append(f"- Started but not finished, and so not counted: {', '.join(unfinished)}")
    return "\n".join(lines)


def _spent(runs: Sequence[Run]) -> list[str]:
    usages = [run.attempt.usage for run in runs]
    return [
        str(sum(usage.steps for usage in usages)),
        f"{sum(usage.input_tokens for usage in usages):,}",
        f"{sum(usage.cached_tokens for usage in usages):,}",
        f"{sum(usage.output_tokens for usage in usages):,}",
        f"${sum(run.attempt.cost_usd for run in runs):.3f}",
        f"{sum(usage.seconds for usage in usages):,.0f} s",
    ]


def _yes(fact: bool) -> str:
    return "yes" if fact else "no"


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole}" + (f" ({part / whole:.0%})" if whole else "")
