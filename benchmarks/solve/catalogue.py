"""The tasks: those written for this benchmark, and historical fixes in public repositories."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from harness.core.errors import QuerywrightError
from harness.core.records import Record
from harness.core.text import one_line, read_text
from harness.project.config import FILE_NAME as CONFIG_FILE
from harness.workspace.git import git
from harness.workspace.scratch import scratch_folder

_HERE = Path(__file__).parent
_MAX_FILE_BYTES = 10_000_000


@dataclass(frozen=True)
class Answers:
    """What no agent sees."""

    files: Mapping[str, bytes]
    """Laid over the patched repository."""
    test_files: list[str]
    """These are run. No test in them may break."""
    must_pass: list[str]
    """Tests, classes, suites or files among them, all of whose tests have to pass."""
    patches: Mapping[str, bytes]
    """Known patches by name, which starts with "right" or "wrong"."""
    visible_tests: list[str]
    """The files whose tests the base and each wrong patch pass."""
    checker: Path | None = None
    """A script in the project's language. It runs in the project's folder, and fails an assertion to reject a patch."""


@dataclass(frozen=True)
class OwnTask:
    """A folder tasks/STACK/NAME. Its repository lies over the files that the stack's tasks share."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def issue(self) -> str:
        return (self.folder / "issue.md").read_text()

    def export(self, target: Path) -> None:
        for source in (_HERE / "stacks" / self.folder.parent.name, self.folder / "repository"):
            shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)

    def answers(self) -> Answers:
        with scratch_folder() as root:
            self.export(root)
            base = {str(file.relative_to(root)): file.read_bytes() for file in root.rglob("*") if file.is_file()}
        visible = sorted(path for path in base if path.startswith("tests/test_"))
        files = {
            **{f".base/{path}": content for path, content in base.items()},
            **{path: content for path, content in base.items() if path.startswith("tests/")},
            "tests/checking.py": (_HERE / "checking.py").read_bytes(),
            "tests/test_hidden.py": (self.folder / "check.py").read_bytes(),
        }
        patches = {file.stem: file.read_bytes() for file in sorted(self.folder.glob("*.patch"), reverse=True)}
        tests = [*visible, "tests/test_hidden.py"]
        return Answers(files, tests, tests, patches, visible)


class HistoricalFix(Record):
    id: str
    repo: str
    base_commit: str
    fix_commit: str
    issue_statement: list[str]
    test_files_from_fix: list[str] = []
    fail_to_pass: list[str] = []
    """Such as tests/test_a.py::TestB::test_c or tests/a.test.ts::suite::title. A start of one names all under it."""
    checker: str = ""
    """A script, by its path from the list of fixes, for a fix whose own tests cannot judge another patch."""
    config: str = ""
    """A .querywright.toml, where the tests need something other than what is detected."""


@dataclass(frozen=True)
class RealTask:
    fix: HistoricalFix
    clone: Path
    checker: Path | None = None

    @property
    def name(self) -> str:
        return self.fix.id

    @property
    def issue(self) -> str:
        return " ".join(self.fix.issue_statement)

    def export(self, target: Path) -> None:
        """Without the history, which holds the fix."""
        if not self.clone.is_dir():
            raise QuerywrightError(f"{self.clone} is missing. Clone {self.fix.repo} there.")
        with scratch_folder() as scratch:
            env = {"GIT_INDEX_FILE": str(scratch / "index"), "GIT_WORK_TREE": str(target)}
            git("read-tree", self.fix.base_commit, cwd=self.clone, env=env)
            git("checkout-index", "--all", cwd=self.clone, env=env)
        if self.fix.config:
            (target / CONFIG_FILE).write_text(self.fix.config)

    def answers(self) -> Answers:
        fix = self.fix
        files = {path: git("show", f"{fix.fix_commit}:{path}", cwd=self.clone) for path in fix.test_files_from_fix}
        right = git("diff-tree", "--patch", "--binary", fix.base_commit, fix.fix_commit, cwd=self.clone)
        must_pass = fix.fail_to_pass if files else []
        return Answers(files, list(files), must_pass, {"right": right}, visible_tests=[], checker=self.checker)


Task = OwnTask | RealTask


def own_tasks() -> list[Task]:
    return [OwnTask(issue.parent) for issue in sorted(_HERE.glob("tasks/*/*/issue.md"))]


def real_tasks(file: Path, clones: Path) -> list[Task]:
    """Those of the file's fixes that have tests or a checker to judge by."""
    try:
        fixes = TypeAdapter(list[HistoricalFix]).validate_json(read_text(file, _MAX_FILE_BYTES))
    except ValidationError as error:
        raise QuerywrightError(f"{file} is not a list of fixes: {one_line(str(error))}") from error
    return [
        RealTask(fix, clones / Path(fix.repo).name, file.parent / fix.checker if fix.checker else None)
        for fix in fixes
        if (fix.test_files_from_fix and fix.fail_to_pass) or fix.checker
    ]


def select(tasks: list[Task], names: list[str]) -> list[Task]:
    """The named tasks in the order given, or all of them if none is named."""
    by_name = {task.name: task for task in tasks}
    if unknown := [name for name in names if name not in by_name]:
        raise QuerywrightError(f"There is no task {unknown[0]}. There are: {', '.join(by_name)}.")
    return [by_name[name] for name in names] or tasks
