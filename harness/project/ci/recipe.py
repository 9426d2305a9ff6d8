"""Sorts a job's commands into what installs, what prepares the databases and what runs the tests."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from harness.migrations import TOOLS
from harness.project.ci.expressions import UNKNOWN, as_text
from harness.project.ci.shell import Command, ShellReader, unquote
from harness.project.ci.unfold import Unfolder
from harness.project.ci.workflows import WorkflowJob, python_version
from harness.project.files import Files
from harness.project.services import Container, container_of_docker_run

_PYTHON = r"(?:python (?:-[XW] \S+ |-(?![XW] )\w+ )*?)"
DJANGO = rf"(?:{_PYTHON}?\S*manage\.py|django-admin|{_PYTHON}-m django)"
_TEST = re.compile(
    rf"(?:{_PYTHON}-m )?(?:pytest|unittest|nose2)\b(?!.* --(?:version|co|collect-only)\b)|{DJANGO} test\b"
    rf"|{_PYTHON}?\S*run_?tests?\.py"
)
# A task runner's commands are written in code that we do not read, so only the rest of its job is used.
_TASK_RUNNER = re.compile(
    r"(?:python -m )?nox\b(?!.*(?:lint|docs|mypy|build))"
    r"|(?:hatch|just|inv|invoke|poe|task|mise)\b.*(?:test|cov)|tests?$"
)
_INSTALL = re.compile(
    r"(?:python -m |uv )?pip (?:install|sync)\b|(?:uv|poetry|pipenv|pdm) (?:install|sync|add|export)\b"
    r"|python setup\.py (?:develop|build_ext)"
)
_PROVISION = re.compile(r"(?:.*\| )?(?:psql|createdb|createuser|pg_restore)\b|curl .*:8123")
_LOADS_A_FILE = re.compile(r"\.sql\b")
_MIGRATE = re.compile(
    rf"(?:{_PYTHON}(?:-m )?)?(?:{'|'.join(tool.command.pattern for tool in TOOLS)}|aerich upgrade|yoyo apply)"
    rf"|{_PYTHON}(?:-m )?(?!\S*manage\.py)\S*(?:migrat|seed|initial_data"
    r"|(?:init|create|setup)_?(?:db|database|tables|schema))"
)
_OUTSIDE_THE_CODE = re.compile(r"""GITHUB_|[\s>"'](?:/(?!tmp|workspace)|~|\$HOME)""")
_LINT = re.compile(rf"(?:{_PYTHON}-m )?(?:ruff check|flake8|pylint)\b")
# Installers and runners come from Querywright, and their plug-ins are of no use without them.
_TOOL = re.compile(r"(?:uv|poetry|pipenv|pdm|pipx|tox|nox|hatch|coveralls|codecov|virtualenv)(?:$|[^\w.])")
_NOT_FOR_INSTALLS = re.compile(r"--(?:system|user|break-system-packages|locked|(?:no-)?managed-python|python=.*)$")
_GATES = re.compile(
    r"--cov(?:$|[=-])|--no-cov|--junit-?xml|--maxfail|--exitfirst|-x$|--failfast|--splits|--group|--testmon"
)
_VALUED_GATES = re.compile(r"--cov(?:-(?:report|config|fail-under|context))?|--junit-?xml|--maxfail|--splits|--group")


@dataclass
class JobCommands:
    """What one job does up to its last test command."""

    job: WorkflowJob
    containers: list[Container]
    installs: list[Command] = field(default_factory=list)
    prepare: list[Command] = field(default_factory=list)
    provision: list[Command] = field(default_factory=list)
    migrate: list[Command] = field(default_factory=list)
    tests: list[Command] = field(default_factory=list)
    """A command without words stands for a task runner, such as nox, whose commands we cannot read."""
    lint: list[Command] = field(default_factory=list)
    collects_static: Command | None = None
    starts_compose: bool = False


def read_recipe(files: Files, job: WorkflowJob) -> JobCommands:
    recipe = JobCommands(job, list(job.containers))
    for step in job.steps:
        chosen = re.search(r"uv (?:python (?:install|pin)|.{0,200}(?:--python|-p))[ =]+(\S+)", step.script)
        job.python = python_version(chosen[1] if chosen else step.env.get("UV_PYTHON", "")) or job.python
    unfolder = Unfolder(files, job.python, " ".join(map(as_text, job.matrix.values())))
    exported: dict[str, str] = {}
    for step in job.steps:
        shell = ShellReader(step.folder, {**exported, **step.env})
        for command in unfolder.script(shell, step.script):
            _sort(recipe, command)
        exported |= shell.exported
    return recipe


def _sort(recipe: JobCommands, command: Command) -> None:
    text = command.text
    if _TEST.match(text):
        recipe.tests.append(_without_gates(command))
    elif _TASK_RUNNER.match(text):
        recipe.tests.append(command.with_words())
    elif command.is_condition:
        # Such as a `psql` that waits for the server. Run by itself, it could fail the setup.
        return
    elif _LINT.match(text):
        recipe.lint.append(command.with_words(*(word for word in command.words if word != "--fix")))
    elif recipe.tests and recipe.tests[-1].folder == command.folder and not _INSTALL.match(text):
        return
    elif _INSTALL.match(text):
        recipe.installs.append(command)
    elif re.match(r"docker[ -]compose\b.* (?:up|start)\b", text):
        recipe.starts_compose = True
    elif text.startswith("docker run "):
        recipe.containers += filter(None, [container_of_docker_run(command.values[2:], recipe.job.source)])
    elif re.match(r"(?:service|systemctl|pg_ctlcluster)\b.*(?:postgres|main)", text):
        recipe.containers.append(Container("postgres:", {}, "localhost", {}, recipe.job.source))
    elif UNKNOWN in text:
        return
    elif _MIGRATE.match(text) or (_PROVISION.match(text) and _LOADS_A_FILE.search(text)):
        recipe.migrate.append(command)
    elif _PROVISION.match(text):
        recipe.provision.append(command)
    elif re.match(rf"{DJANGO} collectstatic", text):
        recipe.collects_static = command
    elif _writes_files(command) and not _OUTSIDE_THE_CODE.search(text):
        recipe.prepare.append(command)


def _writes_files(command: Command) -> bool:
    program, *rest = command.words
    # A `>` within quotes, as in a usage message, is no redirection.
    redirects = any(re.search(r"""^[^'"]*>(?!&)|.['"]>[^'"&]*$""", word) for word in rest)
    return program in ("cp", "ln", "mkdir", "touch") or (program in ("echo", "printf", "cat") and redirects)


def _without_gates(command: Command) -> Command:
    """Drop coverage thresholds, which fail a partial run, and options that shard the tests or stop them early."""
    words = list(command.words)
    words = words[: next((at for at, word in enumerate(words) if re.match(r"\||\d?>", word)), len(words))]
    kept: list[str] = []
    for previous, word in zip(["", *words], words, strict=False):
        is_value = _VALUED_GATES.fullmatch(previous) and not word.startswith("-")
        if (
            UNKNOWN in word
            and not is_value
            and not word.startswith("-")
            and kept
            and re.fullmatch(r"-[kmn]|--\S+", kept[-1])
        ):
            kept.pop()
        if not (is_value or _GATES.match(unquote(word)) or UNKNOWN in word):
            kept.append(word)
    return command.with_words(*kept)


def setup_script(installs: Sequence[Command], files: Files, folder: str) -> str | None:
    """The installs, aimed at our environment. The project itself is made editable, so each run's own copy counts."""
    incomplete = any(UNKNOWN in command.text for command in installs)
    lines = []
    for command in installs:
        words = _install_words(command, files, incomplete=incomplete)
        if (
            words
            and UNKNOWN not in command.folder
            and (line := in_folder(command.with_words(*words), folder)) not in lines
        ):
            lines.append(line)
    # `uv run` keeps what was installed before it, which one more plain sync would only repeat or undo.
    synced = [line for line in lines if "uv sync" in line]
    return (
        "\n".join(
            line for line in lines if line not in synced[1:] or not re.search(r"--inexact(?: --frozen)?\)?$", line)
        )
        or None
    )


def _install_words(command: Command, files: Files, *, incomplete: bool) -> list[str]:
    words: list[str] = []
    is_pip = "pip" in command.words[:3]
    for previous, word in zip(["", *command.words], command.words, strict=False):
        value = unquote(word)
        if "--python" in (previous, word) or "-p" in (previous, word) or _NOT_FOR_INSTALLS.match(value):
            continue
        # With one install unknown, a package that was left out for its sake has to come from the lock file.
        if incomplete and "--no-install-package" in (previous, word.partition("=")[0]):
            continue
        is_package = is_pip and ("install" in words or "sync" in words)
        if UNKNOWN in word or (is_package and _TOOL.match(value) and not previous.endswith(("-r", "-c"))):
            if named := re.match(rf"([\w.-]+)[=~<>!]=?.*{UNKNOWN}", value):
                words.append(named[1])
            elif words and UNKNOWN in word and words[-1] in ("-r", "-c", "-e", "--extra", "--group", "--with", "-E"):
                words.pop()
        elif is_package and re.fullmatch(r"\.(?:/[\w/-]*)?(?:\[.*\])?", value) and previous not in ("-e", "--editable"):
            words += ["-e", word]
        elif is_package and re.fullmatch(r".*dist/.*(?:\.whl|\.tar\.gz|\*)", value):
            words += ["-e", "."]
        else:
            words.append(word)
    if words[:2] == ["uv", "sync"] and "--frozen" not in words and files.has(posixpath.join(command.folder, "uv.lock")):
        words.append("--frozen")
    has_packages = not is_pip or any(not word.startswith("-") for word in words[words.index("pip") + 2 :])
    return words if has_packages or any(word.startswith(("-r", "-e")) for word in words) else []


def in_folder(command: Command, folder: str) -> str:
    """The command's text, for a shell that stands in that folder."""
    if command.folder == folder:
        return command.text
    return f"(cd {shlex.quote(posixpath.relpath(f'/{command.folder}', f'/{folder}'))} && {command.text})"


def all_of(commands: Iterable[str]) -> str:
    """One command that runs them all, and fails if any did."""
    first, *others = dict.fromkeys(commands)
    return (
        "; ".join(["status=0", *(f"{each} || status=1" for each in (first, *others)), "exit $status"])
        if others
        else first
    )
