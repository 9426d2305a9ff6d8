"""Asks ruff about Python sources. It reads them without running them, and knows syntax newer than our Python's."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import TypeAdapter
from ruff import find_ruff_bin  # type: ignore[import-untyped]

from harness.core.records import Record
from harness.workspace.scratch import scratch_folder

SYNTAX_ERROR = "invalid-syntax"
UNDEFINED_NAME = "F821"


class Position(Record):
    row: int
    column: int


class Diagnostic(Record):
    code: str
    message: str
    filename: str
    location: Position


def diagnose(
    sources: Mapping[str, str], rules: Sequence[str] = (UNDEFINED_NAME,), *, honour_noqa: bool = False
) -> list[Diagnostic]:
    """Syntax errors and breaches of the rules in the sources, which are given by path."""
    paths = list(sources)
    if not paths:
        return []
    with scratch_folder() as folder:
        for number, path in enumerate(paths):
            (folder / f"{number}.py").write_text(sources[path], encoding="utf-8", newline="")
        options = ["--isolated", "--no-cache", "--exit-zero", "--output-format=json", "--target-version=py313"]
        command = [
            find_ruff_bin(),
            "check",
            *options,
            f"--select={','.join(rules)}",
            *([] if honour_noqa else ["--ignore-noqa"]),
            "--no-respect-gitignore",
            folder,
        ]
        found = TypeAdapter(list[Diagnostic]).validate_json(subprocess.check_output(command, env={}))
    return [item.model_copy(update={"filename": paths[int(Path(item.filename).stem)]}) for item in found]
