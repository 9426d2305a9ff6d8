"""What ruff sees in the Python files. It needs no environment, and runs none of the code."""

from collections.abc import Iterator, Mapping

from harness.checks.context import CheckResult
from harness.core.records import Check, Finding
from harness.core.text import counted
from harness.languages.python.ruff import SYNTAX_ERROR, diagnose

# Rules about faults, the surest first. Style is the project's own affair.
RULES = (
    "F82", "PLE", "F5", "F6", "F7", "F811", "B002", "B006", "B012", "B015", "B016", "B020", "B025", "F841", "F401",
)  # fmt: skip
_ONLY_STYLE = ("F541", "PLE0604", "PLE0605")


def lint_python(sources: Mapping[str, str]) -> Iterator[CheckResult]:
    if not (python := {path: source for path, source in sources.items() if path.endswith(".py")}):
        return
    findings: dict[object, Finding] = {}
    for found in sorted(diagnose(python, RULES, honour_noqa=True), key=lambda found: _rank(found.code)):
        path, line = found.filename, found.location.row
        if found.code == SYNTAX_ERROR:  # Those after the first mostly follow from it.
            findings.setdefault(path, Finding(kind="syntax", path=path, line=line, message=found.message))
        elif found.code not in _ONLY_STYLE and not (found.code in ("F401", "F811") and path.endswith("__init__.py")):
            findings[found] = Finding(kind="lint", path=path, line=line, message=f"{found.message} (ruff {found.code})")
    detail = f"{counted(len(findings), 'finding')} in {counted(len(python), 'file')}"
    yield CheckResult(
        Check(name="ruff", outcome="failed" if findings else "passed", detail=detail), list(findings.values())
    )


def _rank(code: str) -> int:
    return next((rank for rank, rule in enumerate(RULES) if code.startswith(rule)), 0)
