"""The output folder, which has one folder AGENT/TASK for each run.

`attempt.json` and `patch.diff` hold the agent's ending and its patch, and `verdict.json` the judge's word. Delete the
folder to make the run again, or only the verdict to judge it again. Querywright also leaves `result.json` and its trace
in `runs/`, mini-swe-agent leaves `trajectory.json`, and `log.txt` has the progress.

Several copies of the benchmark can share an output folder, and the same command resumes.
"""

import fcntl
import shutil
from dataclasses import dataclass
from pathlib import Path

from benchmarks.solve.agents import Attempt, Solver
from benchmarks.solve.catalogue import Task
from benchmarks.solve.judge import Judge, Verdict, open_task
from harness.core.records import Record

_ATTEMPT_FILE = "attempt.json"
_VERDICT_FILE = "verdict.json"


@dataclass(frozen=True)
class Run:
    task: str
    attempt: Attempt
    solved: bool


def run_task(task: Task, solver: Solver, output: Path) -> Run | None:
    """Do whatever the run still lacks. None if another copy of the benchmark is at it."""
    folder = output / solver.name / task.name
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f".{task.name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return None
        if not (folder / _VERDICT_FILE).exists():
            _complete(task, solver, folder)
    return read_run(folder)


def read_run(folder: Path) -> Run | None:
    """None unless it is finished."""
    if not (folder / _VERDICT_FILE).exists():
        return None
    return Run(
        folder.name, _attempt_in(folder), Verdict.model_validate_json((folder / _VERDICT_FILE).read_text()).passed
    )


def _complete(task: Task, solver: Solver, folder: Path) -> None:
    with open_task(task) as prepared:
        judge = Judge(prepared, task.answers())
        if not (folder / _ATTEMPT_FILE).exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            _save(solver.attempt(task, prepared, folder), folder / _ATTEMPT_FILE)
        patch = _attempt_in(folder).patch.encode()
        (folder / "patch.diff").write_bytes(patch)
        _save(judge.verdict(patch), folder / _VERDICT_FILE)


def _attempt_in(folder: Path) -> Attempt:
    return Attempt.model_validate_json((folder / _ATTEMPT_FILE).read_text())


def _save(record: Record, file: Path) -> None:
    # A report may be reading the folder.
    draft = file.with_suffix(".draft")
    draft.write_text(record.model_dump_json(indent=1))
    draft.replace(file)
