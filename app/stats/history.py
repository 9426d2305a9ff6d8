"""Reads the recorded runs, from this machine's state folder or from the states in a clone."""

from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import ValidationError

from app.round.pull_records import FOLDER, PullRecord
from app.round.state import RoundState
from app.round.state_ref import REFS, STATE_FILE
from harness.core.errors import QuerywrightError
from harness.core.records import Record, Usage
from harness.workspace.checkout import users_git
from harness.workspace.git import GitError, git


class RecordedRun(Record):
    """One run of the harness. The defaults apply to a trace that names no kind, or that was cut off."""

    kind: str = "fix"
    model: str = ""
    status: str = "unfinished"
    cost_usd: float = 0.0
    usage: Usage = Usage()


class _Row(RecordedRun):
    event: str


@dataclass
class RunHistory:
    runs: list[RecordedRun] = field(default_factory=list)
    pulls: list[PullRecord] = field(default_factory=list)
    unreadable: int = 0


def read_state_folder(folder: Path) -> RunHistory:
    history = RunHistory()
    for path in sorted(folder.glob("runs/*.jsonl")):
        try:
            history.runs.append(_run_in(path))
        except (OSError, ValidationError):
            history.unreadable += 1
    for path in sorted(folder.glob(f"{FOLDER}/*.json")):
        try:
            history.pulls.append(PullRecord.model_validate_json(path.read_bytes()))
        except (OSError, ValidationError):
            history.unreadable += 1
    return history


def read_clone(folder: Path) -> RunHistory:
    try:
        refs = _git(folder, "for-each-ref", "--format=%(refname)", REFS).decode().split()
    except (GitError, OSError):
        raise QuerywrightError(f"{folder} is not a git repository. Name a clone with --repo.") from None
    if not refs:
        raise QuerywrightError(f"{folder} has no recorded rounds. Get them with: git fetch origin '+{REFS}*:{REFS}*'")
    history = RunHistory()
    for ref in refs:
        try:
            state = RoundState.model_validate_json(_git(folder, "cat-file", "blob", f"{ref}:{STATE_FILE}"))
        except (GitError, ValidationError):
            history.unreadable += 1
            continue
        history.runs += [
            RecordedRun(kind=state.kind, **spend.model_dump()) for spend in state.spends if spend.purpose != "check"
        ]
        history.pulls += [record] if (record := state.record(str(folder))) else []
    return history


def _git(folder: Path, *arguments: str) -> bytes:
    if not (folder / "HEAD").is_file():
        return users_git(folder, *arguments)
    # A bare clone. With no transport allowed, its configuration cannot make a read start a program.
    return git(*arguments, cwd=folder, env={"GIT_DIR": ".", "GIT_ALLOW_PROTOCOL": ""})


def _run_in(trace: Path) -> RecordedRun:
    with trace.open("rb") as rows:
        start = _Row.model_validate_json(next(rows, b""))
        # A run that was killed can leave half a line.
        last = deque((row for row in rows if row.endswith(b"\n")), maxlen=1)
    end = _Row.model_validate_json(last[0]) if last else start
    return end.model_copy(update={"kind": start.kind}) if end.event == "end" else RecordedRun(kind=start.kind)
