"""What each language's linter sees. It needs no environment, and runs none of the code."""

from collections.abc import Iterator, Mapping

from harness.checks.context import CheckResult
from harness.core.records import Check, Finding
from harness.core.text import counted
from harness.languages.registry import by_language


def lint_sources(sources: Mapping[str, str]) -> Iterator[CheckResult]:
    for language, own in by_language(sources).items():
        findings: dict[object, Finding] = {}
        for number, found in enumerate(language.reader.lint(own)):
            finding = Finding(kind=found.kind, path=found.path, line=found.line, message=found.message)
            # A file's later syntax errors mostly follow from its first.
            findings.setdefault(found.path if found.kind == "syntax" else number, finding)
        detail = f"{counted(len(findings), 'finding')} in {counted(len(own), 'file')}"
        check = Check(name=language.reader.linter, outcome="failed" if findings else "passed", detail=detail)
        yield CheckResult(check, list(findings.values()))
