"""Runs the harness in a process of its own, which holds no GitHub credential."""

import asyncio
import os
import re
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from app.github.network import network_environment
from app.round.settings import RoundSettings
from harness.core.budget import DEFAULT_SECONDS
from harness.core.errors import QuerywrightError
from harness.core.records import AgentResult, Progress
from harness.core.settings import PREFIX, Settings
from harness.core.text import one_line
from harness.workspace.sandbox import require_program

# Building a project's environment, and the last checks, lie outside the round's time limit.
_OUTSIDE_LIMIT_SECONDS = 3600 + 900
_CLEAN_UP_SECONDS = 20
_LINE_BYTES = 2**20
_PROGRESS = re.compile(r"\[(\w+)\] (.*)")
_ERROR_PREFIX = "querywright: "
_MACHINE_VARIABLES = {"PATH", "HOME", "TMPDIR", "LANG", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"}
_PACKAGE_INDEX_PREFIXES = ("PIP_", "UV_")


def longest_seconds(settings: RoundSettings) -> float:
    return (settings.max_seconds or DEFAULT_SECONDS) + _OUTSIDE_LIMIT_SECONDS


def machine_environment() -> dict[str, str]:
    """What any child needs of this machine, without the settings of Querywright."""
    return network_environment() | {
        name: value
        for name, value in os.environ.items()
        if name in _MACHINE_VARIABLES or name.startswith(_PACKAGE_INDEX_PREFIXES)
    }


def harness_environment() -> dict[str, str]:
    names = {str(field.validation_alias or PREFIX + name).upper() for name, field in Settings.model_fields.items()}
    return machine_environment() | {name: value for name, value in os.environ.items() if name in names}


def querywright_command(*arguments: str) -> list[str]:
    """A Querywright child that is told to stop if we die, so that it cannot go on spending."""
    return [require_program("setpriv"), "--pdeathsig", "TERM", "--", sys.executable, "-I", "-m", "app", *arguments]


async def run_harness(
    task_file: Path, checkout: Path, settings: RoundSettings, on_progress: Callable[[Progress], None]
) -> AgentResult:
    limits = {"cost": settings.max_cost, "seconds": settings.max_seconds, "steps": settings.max_steps}
    flags = [word for name, limit in limits.items() if limit for word in (f"--max-{name}", str(limit))]
    command = querywright_command("fix", "--task-file", str(task_file), "--repo", str(checkout), "--json", *flags)
    child = await asyncio.create_subprocess_exec(
        *command, env=harness_environment(), stdin=DEVNULL, stdout=PIPE, stderr=PIPE, limit=_LINE_BYTES,
        start_new_session=True,
    )  # fmt: skip
    assert child.stdout and child.stderr
    reading = asyncio.gather(child.stdout.read(), _follow(child.stderr, on_progress))
    try:
        # Past the deadline the child is asked to stop, and still reports the work so far.
        with suppress(TimeoutError):
            await asyncio.wait_for(child.wait(), longest_seconds(settings))
    finally:
        await _stop(child)
        output, last_words = await reading
    try:
        return AgentResult.model_validate_json(output)
    except ValidationError:
        raise QuerywrightError(_cause(child.returncode, last_words)) from None


async def _follow(errors: asyncio.StreamReader, on_progress: Callable[[Progress], None]) -> str:
    """Pass progress on, and return the last line that was something else."""
    last_words = ""
    async for raw in errors:
        line = raw.decode(errors="replace").strip()
        if match := _PROGRESS.fullmatch(line):
            on_progress(Progress(stage=match[1], message=match[2]))
        elif line:
            last_words = line
    return last_words


async def _stop(child: Process) -> None:
    try:
        with suppress(ProcessLookupError, TimeoutError):
            child.terminate()
            await asyncio.wait_for(child.wait(), _CLEAN_UP_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    await child.wait()


def _cause(exit_code: int | None, last_words: str) -> str:
    if last_words.startswith(_ERROR_PREFIX):
        return last_words.removeprefix(_ERROR_PREFIX)
    if exit_code == -signal.SIGKILL:
        return "The harness was killed before it had a result. Check that the worker's machine has enough memory."
    return f"The harness ended with status {exit_code} and no result ({one_line(last_words) or 'no message'})."
