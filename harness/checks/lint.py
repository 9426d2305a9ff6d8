"""The project's own linter, on base and patch."""

import functools
import re
from collections import Counter
from collections.abc import Iterator

from harness.checks.context import CheckContext, CheckResult
from harness.checks.runs import Runs
from harness.checks.suite.launcher import ENDED, Job, in_background
from harness.checks.suite.runner import Suite
from harness.core.records import Check, Finding, Outcome
from harness.core.text import clip, listed
from harness.project.config import FILE_NAME
from harness.workspace.process import Completed
from harness.workspace.tree import Tree

_NOT_INSTALLED = re.compile(r"command not found|No module named")
# ESLint names a file once, and lists its complaints under that.
_UNDER_A_HEADING = re.compile(r"\s+\d+:\d+\s+(?:error|warning)\s")
_OUTPUT_BYTES = 2 * 2**20
_SHARE_OF_TIME = 0.3
_LINTER = re.compile(r"(?i)\b(?:ruff|flake8|pylint|mypy|pyright|isort|eslint|biome|tsc|sqlfluff|lint(?:ers?|ing)?)\b")


def check(runs: Runs) -> Iterator[CheckResult]:
    context = runs.context
    yield from (each.result() for each in runs.linting)
    commands = " ".join(suite.prepared.project.lint or "" for suite in context.suites)
    # A command such as `make lint` names no linter, and may run any.
    named = _linters(commands) - {"lint"}
    if unmet := sorted(name for name in _demanded(context) if not commands or (named and name not in {*named, "lint"})):
        reason = f"The task demands {listed(unmet)}, and no command runs that. Set `lint` in {FILE_NAME}."
        yield CheckResult.skipped("lint", reason)


def start(runs: Runs) -> None:
    """A linter may take as long as the few tests that a change reaches, so it runs beside them."""
    job = Job(is_awaited=False)
    for suite in runs.context.suites:
        if command := suite.prepared.project.lint:
            runs.linting.append(future := in_background(functools.partial(_lint, runs.context, suite, command, job)))
            runs.servers.callback(future.exception)
    runs.servers.callback(job.stop, ENDED)


def _linters(text: str) -> set[str]:
    return {"lint" if name.startswith("lint") else name for name in _LINTER.findall(text.lower())}


def _demanded(context: CheckContext) -> set[str]:
    return {name for entry in context.ledger.entries if not entry.is_lesson for name in _linters(entry.quote)}


def _lint(context: CheckContext, suite: Suite, command: str, job: Job) -> CheckResult:
    def run(tree: Tree) -> Completed:
        with suite.prepared.test_env(tree) as test_env:
            job.add(test_env, process := test_env.start(command, output_bytes=_OUTPUT_BYTES))
            return process.finish(context.seconds_left * _SHARE_OF_TIME)

    def check(outcome: Outcome, detail: str) -> Check:
        return Check(name=name, outcome=outcome, detail=detail, command=command)

    name = context.label("lint", suite)
    after = run(context.change.patched)
    if after.ok:
        return CheckResult(check("passed", "nothing reported"))
    if after.killed:
        return CheckResult.skipped(name, f"`{command}` was {after.ending}.")
    if (before := run(context.change.base)).killed:
        return CheckResult.skipped(name, f"On the base, `{command}` was {before.ending}.")
    if _NOT_INSTALLED.search(after.output) and _NOT_INSTALLED.search(before.output):
        reason = f"The linter did not run, because `{command}` needs something that is not installed."
        is_demanded = _linters(context.task) or suite.prepared.project.origins.get("lint") == FILE_NAME
        return CheckResult.skipped(name, reason) if is_demanded else CheckResult(gaps=[reason])
    new = after.output.splitlines() if before.ok else _new_lines(before.output, after.output, context.change.paths)
    if not (new or before.ok):
        return CheckResult(check("passed", "nothing new; it already fails on the base"))
    witness = clip("\n".join(new), 3000)
    path, line = _first_place(witness, context.change.paths)
    message, subject = f"`{command}` reports something new.", re.sub(r"[\d\s]+", " ", "\n".join(new))
    finding = Finding(kind="lint", path=path, line=line, message=message, witness=witness, subject=subject)
    return CheckResult(check("failed", "reports something new"), [finding])


def _first_place(output: str, paths: list[str]) -> tuple[str | None, int | None]:
    """A linter names a file from its own folder, or from the root of the file system."""
    for name, line in re.findall(r"([^\s:(]+)(?::|\(|\n\s+)(\d+)", output):
        named = "/" + name.removeprefix("./")
        if path := next((path for path in paths if f"/{path}".endswith(named) or named.endswith(f"/{path}")), None):
            return path, int(line)
    return None, None


def _new_lines(before: str, after: str, paths: list[str]) -> list[str]:
    """Complaints about changed files that the base lacks. Numbers are ignored, since lines move."""
    old, names = Counter(shape for shape, _ in _complaints(before)), [path.rpartition("/")[2] for path in paths]
    new = []
    for shape, lines in _complaints(after):
        old[shape] -= 1
        # tsc blames the caller for a change in what it calls, and its errors are exact enough to be told apart.
        if old[shape] < 0 and (any(name in line for line in lines for name in names) or "): error TS" in shape):
            new += lines
    return new


def _complaints(output: str) -> Iterator[tuple[str, list[str]]]:
    """Each line without its numbers and spacing, with the lines that show it."""
    heading, previous = "", ""
    for line in output.splitlines():
        if _UNDER_A_HEADING.match(line):
            shown = [heading, line]
        else:
            # Some linters put the complaint on the line above its location.
            heading, shown = line, [previous, line] if line.lstrip().startswith("-->") else [line]
        own = shown if heading is not line else [line]
        if not re.fullmatch(r"/\S+", line):
            yield " ".join(re.sub(r"\d+", "", " ".join(own)).split()), shown
        previous = line
