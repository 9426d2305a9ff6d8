"""Chooses, for each project in a repository, the CI job that runs its tests on our engines."""

import posixpath
import re
from dataclasses import replace

from harness.core.engines import DEFAULT_ENGINE
from harness.core.errors import QuerywrightError
from harness.dialects.registry import dialect_of
from harness.languages.registry import languages
from harness.project.ci.commands import JobCommands, read_commands
from harness.project.ci.expressions import UNKNOWN, as_text
from harness.project.ci.shell import Command
from harness.project.ci.workflows import read_jobs, workflow_paths
from harness.project.files import Files

_OURS = re.compile(r"(?i)postg|psql|psycopg|asyncpg|clickhouse|(?<![a-z])pg")
_OTHERS = re.compile(r"(?i)sqlite|mysql|maria|mssql|oracle|cockroach|mongo")
_SPECIAL = re.compile(
    r"(?i)integration|e2e|acceptance|bench|perf|smoke|nightly|example|doc|release|publish|minimum|lowest"
)
_UNSTABLE = re.compile(r"(?i)\b(?:main|master|dev|pre|nightly|head|beta|rc\d*|lowest|min)\b|pypy|git\+")
_MOST_TEST_COMMANDS = 4


def commands_by_project(files: Files) -> dict[str, JobCommands]:
    """The best job for each folder that CI runs tests in, with only the test commands that belong to it."""
    found: dict[str, list[JobCommands]] = {}
    every: list[JobCommands] = []
    for path in workflow_paths(files):
        with files.bounded(path):
            jobs = ((job, language) for job in read_jobs(files, path) for language in languages())
            every += [read_commands(files, job, each, each.toolchain.version_in(files, job)) for job, each in jobs]
    # The linter usually has a job of its own.
    lint = [command for ci in every if ci.job.on_changes for command in ci.lint]
    for ci in every:
        groups: dict[tuple[str, str], list[Command]] = {}
        for test in (test for test in ci.tests if not re.search(rf"^\.\.|^/|{UNKNOWN}", test.folder)):
            settings = repr(sorted(test.env.items()))
            groups.setdefault(
                (_project_folder(files, test.folder, ci.language.toolchain.markers), settings), []
            ).append(test)
        for (folder, _), tests in groups.items():
            found.setdefault(folder, []).append(replace(ci, tests=tests[:_MOST_TEST_COMMANDS]))
    best = {folder: max(candidates, key=_merit) for folder, candidates in found.items()}
    return {folder: replace(ci, lint=[*ci.lint, *lint]) for folder, ci in best.items()}


def _project_folder(files: Files, folder: str, markers: tuple[str, ...]) -> str:
    while folder != "." and not any(files.has(f"{folder}/{marker}") for marker in markers):
        folder = posixpath.dirname(folder) or "."
    return folder


def _merit(ci: JobCommands) -> tuple[object, ...]:
    job, test = ci.job, ci.tests[0]
    databases = [container.database for container in ci.containers if container.database]
    choices = " ".join(map(as_text, job.matrix.values()))
    values = " ".join([test.text, choices, job.name, *test.env.values()])
    mentions_ours = bool(_OURS.search(values) or _OURS.search(" ".join(test.env)))
    other_engine = _OTHERS.search(values) and not _OURS.search(values)
    is_at_hand, nearness = ci.language.toolchain.version_merit(ci.version)
    return (
        not other_engine,
        not _OTHERS.search(choices),
        bool(databases) or mentions_ours or ci.starts_compose,
        job.on_changes,
        bool(test.words),
        not _SPECIAL.search(f"{posixpath.basename(job.workflow)} {job.name}"),
        bool(databases),
        mentions_ours,
        job.combinations,
        not _UNSTABLE.search(choices) and job.matrix.get("experimental") != "true",
        is_at_hand,
        -min((_distance(each.version) for each in databases if each.engine == DEFAULT_ENGINE), default=0),
        nearness,
        [int(number) for number in re.findall(r"\d{1,9}", choices)],
    )


def _distance(version: str | None) -> int:
    """How many major versions lie between this one and the one that we run, of the default database."""
    try:
        return abs(
            int(version.split(".")[0] if version and version[0].isdigit() else 99)
            - int(dialect_of(DEFAULT_ENGINE).version().split(".")[0])
        )
    except QuerywrightError:
        return 0
