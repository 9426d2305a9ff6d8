"""Shows that a task's judge tells right from wrong."""

import re

from benchmarks.solve.catalogue import Task
from benchmarks.solve.judge import Judge, open_task


def validate(task: Task) -> bool:
    """Prints a line for the base and for each patch, and returns whether all were judged as they should be."""
    answers = task.answers()
    with open_task(task) as prepared:
        judge = Judge(prepared, answers)
        as_wanted = [_try(judge, task, name, patch) for name, patch in {"base": b"", **answers.patches}.items()]
    return all(as_wanted)


def _try(judge: Judge, task: Task, name: str, patch: bytes) -> bool:
    verdict = judge.verdict(patch)
    outcome = "accepted" if verdict.passed else "rejected"
    if not verdict.is_conclusive:
        outcome = "could not be judged"
    elif not verdict.passed and not judge.passes_visible_tests(patch):
        outcome = "fails the visible tests"
    as_wanted = outcome == ("accepted" if name.startswith("right") else "rejected")
    failed = ", ".join(dict.fromkeys(re.findall(r"(?m)^Not passed: (?:.*::)?(.*)", verdict.log)))
    print(f"{'ok' if as_wanted else 'MISS':4} {task.name:25} {name:17} {outcome} {failed}".rstrip(), flush=True)
    if not as_wanted:
        print(verdict.log, flush=True)
    return as_wanted
