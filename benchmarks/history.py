"""Reviews real commits, each against its parent, and records the status, the findings and the time.

    python -m benchmarks.history --out FILE CLONE:RANGE ...
    python -m benchmarks.history --out FILE --put-back CLONE:COMMIT ...

RANGE is what `git rev-list` takes, such as `v3.1..v3.2`. Merges count as one commit, and only commits that touch a
production file in Python, JavaScript, TypeScript or SQL are taken. The clones are not changed. FILE gets a JSON line
for each review, and a later run goes on from there. Whether a finding is true takes reading, so that is not counted.

`--put-back` takes fixes: it reviews the undoing of each one's production code, without the fix's tests. A bug counts as
caught by a finding with a witness that is not a failing test. The project's tests and squawk are counted beside it.

`--suite` first times each project's own test command on the range's first base, in one process and without our hooks.
That also installs it, so the first review's time holds no setup.
"""

import argparse
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.core.base import Record
from harness.core.records import ReviewResult
from harness.core.settings import Settings
from harness.languages.registry import is_program_or_sql
from harness.project import prepare_project
from harness.project.testing import belongs_to_tests
from harness.stages.prepare import survey
from harness.workspace.checkout import open_checkout
from harness.workspace.history import rewound
from harness.workspace.sandbox import Sandbox

_LONGEST_SUITE_SECONDS = 4 * 3600
_IN_ONE_PROCESS = "export DJANGO_TEST_PROCESSES=1 PYTEST_XDIST_AUTO_NUM_WORKERS=0 VITEST_MAX_WORKERS=1"


class Reviewed(Record):
    clone: str
    commit: str
    subject: str
    is_put_back: bool
    seconds: float
    result: ReviewResult | None
    error: str = ""
    suite_seconds: float | None = None
    """Only on the first commit of a range."""
    squawk_warns: bool = False

    @property
    def kinds(self) -> set[str]:
        return {finding.kind for finding in self.result.findings} if self.result else set()

    @property
    def has_a_witness(self) -> bool:
        findings = self.result.findings if self.result else []
        return any(each.witness and each.kind not in ("test", "weakened_test") for each in findings)


def _git(folder: Path, *words: str) -> str:
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    return subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True, text=True).stdout


def _paths(clone: Path, commit: str) -> list[str]:
    return _git(clone, "diff", "--name-only", "--no-renames", "-z", f"{commit}^", commit).split("\0")[:-1]


def commits_in(clone: Path, wanted: str) -> Iterator[str]:
    """Oldest first, so that each review finds its base known."""
    listing = _git(clone, "rev-list", "--first-parent", "--reverse", "--min-parents=1", wanted, "--")
    return (commit for commit in listing.split() if any(map(_is_code, _paths(clone, commit))))


def _is_code(path: str) -> bool:
    return is_program_or_sql(path) and not belongs_to_tests(path)


def _check_out(clone: Path, commit: str, folder: Path, *, put_back: bool) -> str:
    """Returns the base."""
    _git(clone, "clone", "--quiet", "--shared", "--no-checkout", ".", str(folder))
    _git(folder, "checkout", "--quiet", "--detach", commit)
    if not put_back:
        return f"{commit}^"
    if tests := list(filter(belongs_to_tests, _paths(clone, commit))):
        _git(folder, "--literal-pathspecs", "restore", "--source", f"{commit}^", "--staged", "--worktree", "--", *tests)
        _git(folder, "commit", "--quiet", "--message", "The fix without its tests")
    _git(folder, "restore", "--source", f"{commit}^", "--staged", "--worktree", ":/")
    return "HEAD"


def _time_of_suite(folder: Path, base: str) -> float:
    settings, seconds = Settings.load(), 0.0
    with open_checkout(folder) as now:
        found, sandbox = survey(checkout := rewound(now, base)), Sandbox.required(settings)
        for project in found.projects:
            with (
                prepare_project(project, checkout, found.config, settings, sandbox, lambda _: None) as prepared,
                prepared.test_env(checkout.base) as test_env,
            ):
                done = test_env.run(f"{_IN_ONE_PROCESS}; {prepared.project.test or ''}", _LONGEST_SUITE_SECONDS)
                if done.killed:
                    raise SystemExit(f"The suite of {folder.name} was {done.ending}.")
                seconds += done.seconds
    return round(seconds, 1)


def _squawk_warns(folder: Path, paths: Sequence[str]) -> bool:
    """It reads only SQL files."""
    files = [f"./{path}" for path in paths if path.endswith(".sql") and (folder / path).exists()]
    command = [Path(sysconfig.get_path("scripts"), "squawk"), *files]
    return bool(files) and subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode != 0


def review(clone: Path, commit: str, *, put_back: bool, with_suite: bool = False) -> Reviewed:
    with tempfile.TemporaryDirectory() as scratch:
        base = _check_out(clone, commit, folder := Path(scratch, clone.name), put_back=put_back)
        suite_seconds = _time_of_suite(folder, base) if with_suite else None
        command = [sys.executable, "-m", "app", "review", "--repo", str(folder), "--base", base, "--json"]
        started, done = time.monotonic(), subprocess.run(command, capture_output=True, text=True, check=False)
        return Reviewed(
            clone=clone.name,
            commit=commit,
            subject=_git(clone, "log", "-1", "--format=%s", commit).strip(),
            is_put_back=put_back,
            seconds=round(time.monotonic() - started, 1),
            result=ReviewResult.model_validate_json(done.stdout) if done.stdout else None,
            error="" if done.stdout else done.stderr[-2000:],
            suite_seconds=suite_seconds,
            squawk_warns=_squawk_warns(folder, _paths(clone, commit)),
        )


def line_of(each: Reviewed) -> str:
    kinds = " ".join(sorted(each.kinds))
    return f"{each.clone} {each.commit[:8]} {_status(each):10} {each.seconds:5.0f} s  {each.subject[:50]:50} {kinds}"


def summary(reviews: Sequence[Reviewed]) -> Iterator[str]:
    statuses = ", ".join(f"{n} {status}" for status, n in Counter(map(_status, reviews)).most_common())
    findings = sum(len(each.result.findings) for each in reviews if each.result)
    yield f"Reviews: {len(reviews)} ({statuses}). Findings to read: {findings}."
    if bugs := [each for each in reviews if each.is_put_back]:
        ours, tests = sum(each.has_a_witness for each in bugs), sum("test" in each.kinds for each in bugs)
        yield f"Caught with a witness: {ours}. By the tests: {tests}. By squawk: {sum(b.squawk_warns for b in bugs)}."
    for first in (each for each in reviews if each.suite_seconds):
        assert first.suite_seconds
        later = [each.seconds for each in reviews if each.clone == first.clone and not each.suite_seconds]
        median = f", and the median later one {statistics.median(later) / first.suite_seconds:.2f}" if later else ""
        times = f"The first review takes {first.seconds / first.suite_seconds:.2f} times that{median}."
        yield f"The suite of {first.clone} takes {first.suite_seconds:.0f} s. {times}"


def _status(each: Reviewed) -> str:
    return each.result.status if each.result else "error"


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("targets", nargs="+", metavar="CLONE:RANGE")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--put-back", action="store_true")
    parser.add_argument("--suite", action="store_true")
    options = parser.parse_args(arguments)
    options.out.touch()
    earlier = map(Reviewed.model_validate_json, options.out.read_bytes().splitlines())
    known, reviews = {(each.commit, each.is_put_back): each for each in earlier if each.result}, []
    for folder, _, wanted in (target.rpartition(":") for target in options.targets):
        clone = Path(folder).resolve()
        commits = _git(clone, "rev-parse", wanted).split() if options.put_back else commits_in(clone, wanted)
        for number, commit in enumerate(commits):
            if not (reviewed := known.get((commit, options.put_back))):
                reviewed = review(clone, commit, put_back=options.put_back, with_suite=options.suite and not number)
                with options.out.open("a") as out:
                    print(reviewed.model_dump_json(), file=out)
            reviews.append(reviewed)
            print(line_of(reviewed), flush=True)
    print("\n".join(summary(reviews)) if reviews else "No commit there touches code.")


if __name__ == "__main__":
    main(sys.argv[1:])
