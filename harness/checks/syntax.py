"""Files that no longer parse, and names that are no longer defined."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

import yaml

from harness.checks.context import CheckResult
from harness.checks.runs import Runs
from harness.core.kinds import FindingKind
from harness.core.records import Finding
from harness.core.text import counted, one_line
from harness.languages.python.ruff import UNDEFINED_NAME, Diagnostic, diagnose
from harness.project.yaml_text import YamlTooLarge, parse_yaml
from harness.workspace.change import FileChange

_PARSERS: dict[str, Callable[[str], object]] = {
    ".json": json.loads,
    ".toml": tomllib.loads,
    ".yaml": parse_yaml,
    ".yml": parse_yaml,
}


def check(runs: Runs) -> Iterator[CheckResult]:
    context = runs.context
    files = [file for file in context.change.texts if file.path in context.change.patched.files]
    python = [file for file in context.change.texts if file.path.endswith(".py")]
    data = [file for file in files if PurePosixPath(file.path).suffix in _PARSERS]
    new = _new_diagnostics(python)
    # One error in a file is enough, since the later ones tend to follow from it.
    errors = {item.filename: item for item in reversed(new) if item.code != UNDEFINED_NAME}
    broken = [_finding("syntax", item) for item in errors.values()] + [f for file in data if (f := _unparsable(file))]
    if python or data:
        yield CheckResult.of_findings("syntax", broken, f"no new error in {counted(len(python) + len(data), 'file')}")
    if python:
        undefined = [_finding("undefined_name", item) for item in new if item.code == UNDEFINED_NAME]
        yield CheckResult.of_findings("undefined names", undefined, "none that is new")


def _new_diagnostics(files: list[FileChange]) -> list[Diagnostic]:
    # Matched across files, so that moving old code does not make its faults new.
    old = Counter(item.message for item in diagnose({file.path: file.before for file in files}))
    new = []
    for item in diagnose({file.path: file.after for file in files}):
        old[item.message] -= 1
        if old[item.message] < 0:
            new.append(item)
    return new


def _finding(kind: FindingKind, item: Diagnostic) -> Finding:
    line = item.location.row
    return Finding(
        kind=kind, path=item.filename, line=line, message=f"Line {line}: {item.message}", subject=item.message
    )


def _unparsable(file: FileChange) -> Finding | None:
    def error_in(text: str) -> str | None:
        try:
            _PARSERS[PurePosixPath(file.path).suffix](text)
        except YamlTooLarge:
            return None  # It may be valid, and the account says that no check follows it.
        except (ValueError, yaml.YAMLError, RecursionError) as error:
            return one_line(str(error))
        return None

    if (error := error_in(file.after)) and not (file.before and error_in(file.before)):
        lines = re.findall(r"\bline (\d+)", error)
        return Finding(kind="syntax", path=file.path, line=int(lines[-1]) if lines else None, message=error)
    return None
