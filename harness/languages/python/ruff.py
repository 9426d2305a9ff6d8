"""Asks ruff about Python sources. It reads them without running them, and knows syntax newer than our Python's."""

import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter
from ruff import find_ruff_bin  # type: ignore[import-untyped]

from harness.core.records import Record
from harness.languages.records import Diagnostic
from harness.workspace.scratch import scratch_folder

UNDEFINED_NAME = "F821"
_SYNTAX_ERROR = "invalid-syntax"
# Rules about faults, the surest first. Style is the project's own affair.
_RULES = (
    "F82", "PLE", "F5", "F6", "F7", "F811", "B002", "B006", "B012", "B015", "B016", "B020", "B025", "F841", "F401",
)  # fmt: skip
_ONLY_STYLE = ("F541", "PLE0604", "PLE0605")


class _Position(Record):
    row: int
    column: int


class RuffMessage(Record):
    code: str
    message: str
    filename: str
    location: _Position


def errors(sources: Mapping[str, str]) -> Iterator[Diagnostic]:
    for found in diagnose(sources):
        kind: Literal["undefined_name", "syntax"] = "undefined_name" if found.code == UNDEFINED_NAME else "syntax"
        yield Diagnostic(kind, found.filename, found.location.row, found.message)


def lint(sources: Mapping[str, str]) -> Iterator[Diagnostic]:
    for found in sorted(diagnose(sources, _RULES, honour_noqa=True), key=lambda found: _rank(found.code)):
        path, line = found.filename, found.location.row
        if found.code == _SYNTAX_ERROR:
            yield Diagnostic("syntax", path, line, found.message)
        elif found.code not in _ONLY_STYLE and not (found.code in ("F401", "F811") and path.endswith("__init__.py")):
            yield Diagnostic("lint", path, line, f"{found.message} (ruff {found.code})")


def _rank(code: str) -> int:
    return next((rank for rank, rule in enumerate(_RULES) if code.startswith(rule)), 0)


def diagnose(
    sources: Mapping[str, str], rules: Sequence[str] = (UNDEFINED_NAME,), *, honour_noqa: bool = False
) -> list[RuffMessage]:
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
        found = TypeAdapter(list[RuffMessage]).validate_json(subprocess.check_output(command, env={}))
    return [item.model_copy(update={"filename": paths[int(Path(item.filename).stem)]}) for item in found]
