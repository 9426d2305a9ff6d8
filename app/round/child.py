"""Runs the harness in a process of its own, which holds no GitHub credential."""

import asyncio
import os
import signal
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog
from pydantic import ValidationError

from app.github.network import network_environment
from app.round.harness_messages import HarnessInput, HarnessMessage
from app.round.settings import RoundSettings
from harness.core.budget import DEFAULT_SECONDS
from harness.core.records import Progress
from harness.core.settings import PREFIX, Settings
from harness.core.text import one_line
from harness.workspace.sandbox import require_program

# Building a project's environment, and the last checks, lie outside the round's time limit.
_OUTSIDE_LIMIT_SECONDS = 3600 + 900
_CLEAN_UP_SECONDS = 20
_LINE_BYTES = 2**28
_MACHINE_VARIABLES = {"PATH", "HOME", "TMPDIR", "LANG", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"}
# By these the harness finds the databases of the workflow's job that it runs in.
_JOB_VARIABLES = {"GITHUB_ACTIONS", "GITHUB_WORKFLOW_REF", "GITHUB_JOB"}
_PYTHON_VARIABLES = {"pythonLocation", "RUNNER_TOOL_CACHE", "PYENV_ROOT"}
# In a workflow an earlier step has activated it for the project. A worker's own serves none of its repositories.
_ACTIVE_ENVIRONMENT = {"VIRTUAL_ENV", "CONDA_PREFIX"}
_PACKAGE_INDEX_PREFIXES = ("PIP_", "UV_", "POETRY_HTTP_BASIC_")

log = structlog.get_logger()


def longest_seconds(settings: RoundSettings) -> float:
    return (settings.max_seconds or DEFAULT_SECONDS) + _OUTSIDE_LIMIT_SECONDS


def machine_environment() -> dict[str, str]:
    """The environment variables that any child process needs, without Querywright's own settings."""
    return network_environment() | {
        name: value
        for name, value in os.environ.items()
        if name in _MACHINE_VARIABLES or name.startswith(_PACKAGE_INDEX_PREFIXES)
    }


def harness_environment() -> dict[str, str]:
    names = (
        _JOB_VARIABLES
        | _PYTHON_VARIABLES
        | {str(field.validation_alias or PREFIX + name).upper() for name, field in Settings.model_fields.items()}
    )
    if "GITHUB_ACTIONS" in os.environ:
        names |= _ACTIVE_ENVIRONMENT
    return machine_environment() | {name: value for name, value in os.environ.items() if name in names}


def querywright_command(*arguments: str, module: str = "app") -> list[str]:
    """The command line of a Querywright child process. It gets SIGTERM if we die, so that it cannot go on spending."""
    return [require_program("setpriv"), "--pdeathsig", "TERM", "--", sys.executable, "-I", "-m", module, *arguments]


async def run_harness(
    harness_input: HarnessInput,
    settings: RoundSettings,
    on_progress: Callable[[Progress], None],
    stop: asyncio.Future[Any],
) -> HarnessMessage:
    """Runs the child and returns its last message.

    When `stop` is done or the deadline passes, the child gets SIGTERM and a moment to send its work so far.
    """
    env = {**harness_environment(), f"{PREFIX}CACHE_SCOPE": harness_input.cache_scope}
    child = await asyncio.create_subprocess_exec(
        *querywright_command(module="app.round.harness_process"), env=env, stdin=PIPE, stdout=PIPE,
        stderr=PIPE, limit=_LINE_BYTES, start_new_session=True,
    )  # fmt: skip
    assert child.stdin and child.stdout and child.stderr
    child.stdin.write(harness_input.model_dump_json().encode())
    child.stdin.close()
    reading = asyncio.gather(_follow(child.stdout, on_progress), child.stderr.read())
    try:
        await asyncio.wait(
            [asyncio.ensure_future(child.wait()), stop],
            timeout=longest_seconds(settings),
            return_when="FIRST_COMPLETED",
        )
    finally:
        await _stop(child)
        last, errors = await reading
    return last or HarnessMessage(error=_cause(child.returncode, errors.decode(errors="replace")), crashed=True)


async def _follow(output: asyncio.StreamReader, on_progress: Callable[[Progress], None]) -> HarnessMessage | None:
    last = None
    async for line in output:
        with suppress(ValidationError):  # The last line of a child that was killed.
            if (message := HarnessMessage.model_validate_json(line)).progress:
                on_progress(message.progress)
            else:
                last = message
    return last


async def _stop(child: Process) -> None:
    try:
        with suppress(ProcessLookupError, TimeoutError):
            child.terminate()
            await asyncio.wait_for(child.wait(), _CLEAN_UP_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    await child.wait()


def _cause(exit_code: int | None, errors: str) -> str:
    if exit_code == -signal.SIGKILL:
        return "The harness was killed before it had a result. Check that its machine has enough memory."
    last_words = errors.strip().rpartition("\n")[2]
    log.error("harness_crashed", output=errors[-4000:])
    return f"The harness ended with status {exit_code} and no result ({one_line(last_words) or 'no message'})."
