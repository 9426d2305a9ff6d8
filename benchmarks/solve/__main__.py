"""Has an agent solve database tasks, and judges its patches with hidden checkers: python -m benchmarks.solve

The model is named as for `querywright fix`, by OPENAI_BASE_URL, OPENAI_API_KEY and QUERYWRIGHT_MODEL. The
method is in benchmarks/solve/__init__.py.
"""

import argparse
import os
import sys
from pathlib import Path

from benchmarks.solve.agents import Allowance, Querywright, Solver
from benchmarks.solve.catalogue import Task, own_tasks, real_tasks, select
from benchmarks.solve.peer import MiniSweAgent
from benchmarks.solve.planted import Planted
from benchmarks.solve.report import report
from benchmarks.solve.runs import run_task
from benchmarks.solve.validation import validate
from harness.core.budget import DEFAULT_COST, DEFAULT_SECONDS, DEFAULT_STEPS
from harness.core.errors import QuerywrightError
from harness.core.settings import Settings

# The tasks run on private servers, whatever the caller has configured or runs in.
_SUPPLIED_SERVERS = ("QUERYWRIGHT_POSTGRES_URL", "QUERYWRIGHT_CLICKHOUSE_URL", "CI", "GITHUB_ACTIONS")


def parse_options() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).expanduser().absolute()

    parser = argparse.ArgumentParser(prog="python -m benchmarks.solve", description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help="by default, all of them")
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--output", type=path, metavar="DIR", help="make the runs that this folder does not hold yet")
    mode.add_argument("--report", type=path, metavar="DIR", help="only print the figures of an output folder")
    mode.add_argument("--validate", action="store_true", help="judge the base and the known patches, with no model")
    agent = parser.add_mutually_exclusive_group()
    agent.add_argument("--mini", type=path, metavar="VENV", help="run the mini-swe-agent that is installed there")
    agent.add_argument("--plant", metavar="PATCH", help="have a script submit each task's known patch of this name")
    parser.add_argument("--real", type=path, nargs=2, metavar=("FILE", "CLONES"), help="take the tasks from this file")
    each = "for each task (default: %(default)s)"
    parser.add_argument("--max-seconds", type=float, default=DEFAULT_SECONDS, help=each)
    parser.add_argument("--max-cost", type=float, default=DEFAULT_COST, help=f"dollars {each}")
    parser.add_argument("--max-steps", type=int, default=DEFAULT_STEPS, help=f"model calls {each}")
    return parser.parse_intermixed_args()


def run_tasks(tasks: list[Task], solver: Solver, output: Path) -> bool:
    """Whether every run could be made. One that cannot does not stop the others."""
    settings = Settings.load()
    if not (settings.model and settings.api_key):
        raise QuerywrightError("No model is named. Set QUERYWRIGHT_MODEL, OPENAI_API_KEY and perhaps OPENAI_BASE_URL.")
    all_made = True
    for task in tasks:
        try:
            run = run_task(task, solver, output)
        except QuerywrightError as error:
            all_made, news = False, str(error)
        else:
            news = (
                f"{run.attempt.ending}, {'solved' if run.solved else 'not solved'}" if run else "taken by another copy"
            )
        print(f"{task.name}: {news}", file=sys.stderr)
    return all_made


def main(options: argparse.Namespace) -> int:
    if options.report:
        print(report(options.report))
        return 0
    for name in _SUPPLIED_SERVERS:
        os.environ.pop(name, None)
    tasks = select(real_tasks(*options.real) if options.real else own_tasks(), options.tasks)
    if options.validate:
        valid = sum(validate(task) for task in tasks)
        print(f"Valid tasks: {valid} of {len(tasks)}")
        return int(valid < len(tasks))
    allowance = Allowance(options.max_cost, options.max_seconds, options.max_steps)
    solver: Solver = MiniSweAgent(allowance, options.mini) if options.mini else Querywright(allowance)
    if options.plant:
        solver = Planted(allowance, options.plant)
        if not (tasks := [task for task in tasks if options.plant in task.answers().patches]):
            raise QuerywrightError(f"No task has a patch named {options.plant}. Try right or wrong.")
    all_made = run_tasks(tasks, solver, options.output)
    print(report(options.output))
    return 0 if all_made else 2


if __name__ == "__main__":
    try:
        sys.exit(main(parse_options()))
    except QuerywrightError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
