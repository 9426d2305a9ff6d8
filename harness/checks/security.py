"""Credentials that the patch commits, and SQL that it builds from a caller's strings."""

from collections.abc import Iterator

from harness.checks.context import CheckContext, CheckResult
from harness.checks.runs import Runs
from harness.core.records import Finding
from harness.core.secrets import CREDENTIAL
from harness.languages.registry import by_language


def check(runs: Runs) -> Iterator[CheckResult]:
    context = runs.context
    findings = [*_credentials(context), *_injections(context)]
    yield CheckResult.of_findings("security", findings, "no new credential, and no new SQL built from arguments")


def _credentials(context: CheckContext) -> Iterator[Finding]:
    known = {match for file in context.change.texts for match in CREDENTIAL.findall(file.before)}
    for file in context.change.texts:
        for match in CREDENTIAL.finditer(file.after):
            if match[0] not in known:
                line = file.after.count("\n", 0, match.start()) + 1
                message = f"Line {line} holds what looks like a credential. Read it from the environment instead."
                yield Finding(kind="secret", path=file.path, line=line, message=message, subject="a credential")


def _injections(context: CheckContext) -> Iterator[Finding]:
    for language, files in by_language({file.path: file for file in context.production}).items():
        for path, line, code, is_in_ddl in language.reader.new_injections(list(files.values()), context.change.patched):
            remedy = "Quote it as an identifier or a literal" if is_in_ddl else "Pass it as a bind parameter"
            message = f"Line {line} puts `{code}` into SQL as text. {remedy}."
            yield Finding(kind="sql_injection", path=path, line=line, message=message, subject=code)
