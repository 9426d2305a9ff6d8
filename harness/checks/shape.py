"""Holds the patch to the task's rules on what may change, and to what a patch can carry at all."""

import fnmatch
import re
from collections.abc import Iterator, Sequence

from harness.checks.context import CheckContext, CheckResult, writers_part
from harness.checks.dependencies import changed_manifests
from harness.checks.runs import Runs
from harness.checks.suite.layout import configures_tests, is_production
from harness.core.ledger import LedgerEntry, Rule
from harness.core.records import Finding
from harness.languages.records import MODULE_LEVEL
from harness.languages.references import read_sources
from harness.languages.registry import is_program, is_program_or_sql, reader_of
from harness.project.testing import belongs_to_tests
from harness.workspace.change import Change
from harness.workspace.tree import SUBMODULE, SYMLINK, Tree

_LFS_POINTER = "version https://git-lfs"


def check(runs: Runs) -> Iterator[CheckResult]:
    context = runs.context
    ruled = [entry for entry in context.ledger.entries if entry.rule]
    findings = [finding for entry in ruled for finding in breaches(entry, context.own_change)]
    findings += [*_undeliverable(context.own_change), *_off_limits(context), *_beyond_tests(context)]
    if ruled or findings or context.ledger.kinds == ["test"]:
        yield CheckResult.of_findings("patch shape", findings, "the task's limits on what may change are kept")


def breaches(entry: LedgerEntry, change: Change, by_people: Sequence[str] = ()) -> list[Finding]:
    return [
        Finding(kind="shape", path=path, message=f'{problem}, but the task says: "{entry.quote}"')
        for path, problem in (_problems(entry.rule, writers_part(change, by_people)) if entry.rule else ())
    ]


def names_path(name: str, path: str) -> bool:
    """Whether a task's name for a file or folder, which may be partial or a glob, covers the path."""
    name = name.removeprefix("./").strip("/")
    return f"/{name}/" in f"/{path}/" or fnmatch.fnmatchcase(path, name)


def _problems(rule: Rule, change: Change) -> Iterator[tuple[str | None, str]]:
    # A limit on the fix does not forbid the test that shows it.
    outside_tests = [path for path in change.paths if not belongs_to_tests(path)]
    match rule.kind:
        case "only_files":
            yield from ((path, "This file is changed") for path in outside_tests if not _covered(path, rule.names))
        case "untouched_files":
            yield from ((path, "This file is changed") for path in change.paths if _covered(path, rule.names))
        case "no_new_files":
            yield from ((path, "This file is new") for path in change.added)
        case "must_exist":
            yield from ((None, f"`{name}` does not exist") for name in rule.names if not exists(name, change.patched))
        case "only_functions":
            yield from _outside_functions(rule.names, outside_tests, change)


def _covered(path: str, names: Sequence[str]) -> bool:
    return any(names_path(name, path) for name in names)


def _outside_functions(names: Sequence[str], paths: list[str], change: Change) -> Iterator[tuple[str, str]]:
    programs = {file.path: file for file in change.texts if is_program(file.path)}
    for path in paths:
        if path not in programs:
            yield path, "This file is changed"
            continue
        module = reader_of(path).module_name(path)
        for scope in sorted(reader_of(path).changed_definitions(programs[path])):
            if not any(f".{name}." in f".{module}.{scope}." for name in names):
                yield path, "Code outside any function is changed" if scope == MODULE_LEVEL else f"`{scope}` is changed"


def exists(name: str, tree: Tree) -> bool:
    """Whether the tree has a file of that name, or production code that defines it."""
    if any(names_path(name, path) for path in tree.files):
        return True
    last = re.escape(name.rpartition(".")[2])
    declared = re.compile(rf"^\s*(?:{last}\s*[:=]|.*\b(?:func|function|fn|class|def|type)\s+{last}\b)", re.MULTILINE)
    sources = tree.read_many(
        p for p in tree.files if is_program_or_sql(p) or p.endswith((".js", ".ts", ".go", ".rb", ".rs"))
    )
    for path, content in sources.items():
        if belongs_to_tests(path) or not re.search(rf"\b{last}\b", text := content.decode(errors="replace")):
            continue
        if path.endswith(".sql") or declared.search(text):
            return True
    return False


def defines_function(name: str, tree: Tree) -> bool:
    last = name.rpartition(".")[2]
    sources = read_sources(tree, filter(is_program, tree.files)).items()
    found = (each for path, source in sources if last in source for each in reader_of(path).definitions(source))
    return any(each.name.rpartition(".")[2] == last for each in found)


def _off_limits(context: CheckContext) -> Iterator[Finding]:
    for path in context.own_change.paths:
        for folder in context.off_limits:
            if f"{path}/".startswith(f"{folder.strip('/')}/"):
                message = f"{path} is changed, but no change in {folder} can be delivered. Leave it as it was."
                yield Finding(kind="off_limits", path=path, message=message)


def _beyond_tests(context: CheckContext) -> Iterator[Finding]:
    for path in filter(is_production, context.own_change.paths) if context.ledger.kinds == ["test"] else ():
        # A new test may need a marker, or a package that only tests use.
        if not (configures_tests(path, context.change) or path in changed_manifests(context.change)):
            message = "The task asks for tests only. Leave this file as it was, and name a fault in the summary."
            yield Finding(kind="tests_only", path=path, message=message)


def _undeliverable(change: Change) -> Iterator[Finding]:
    pointers = {
        file.path for file in change.texts if any(t.startswith(_LFS_POINTER) for t in (file.before, file.after))
    }
    for path in change.paths:
        modes = [tree.files[path].mode for tree in (change.base, change.patched) if path in tree.files]
        if path in pointers or SUBMODULE in modes:
            yield Finding(
                kind="pointer", path=path, message="A patch cannot carry a submodule's or an LFS file's content."
            )
        elif path in change.patched.files and modes[-1] == SYMLINK and _leaves_repository(path, change.patched):
            yield Finding(kind="pointer", path=path, message="This link points outside the repository.")


def _leaves_repository(path: str, tree: Tree) -> bool:
    return tree.link_target(path).split("/")[0] in ("", "..")
