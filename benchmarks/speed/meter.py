"""Runs a command against a scripted model, and measures it with all its descendants."""

import ctypes
import os
import resource
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from app.demo.scripted_model import ModelRequest, Script, ScriptedModel

_SAMPLE_SECONDS = 0.05
_PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Apart:
    """Processes that are not the agent's own work. They are sampled, so their figures are on the low side."""

    seconds_by_process: dict[int, float] = field(default_factory=dict)
    peak_bytes: int = 0

    @property
    def seconds(self) -> float:
        return sum(self.seconds_by_process.values())

    def sample(self, processes: Sequence[psutil.Process]) -> None:
        resident = 0
        for process in processes:
            with suppress(psutil.Error):
                self.seconds_by_process[process.pid] = sum(process.cpu_times()[:2])
                resident += process.memory_full_info().pss
        self.peak_bytes = max(self.peak_bytes, resident)


@dataclass
class Measured:
    cpu_seconds: float = 0
    """Of the agent and whatever it starts, less the repository's tests."""
    first_request_seconds: float = 0
    first_request_cpu_seconds: float = 0
    peak_bytes: int = 0
    tests: Apart = field(default_factory=Apart)
    servers: Apart = field(default_factory=Apart)
    requests: Sequence[ModelRequest] = ()
    output: str = ""


def measure(
    command: Callable[[str], Sequence[str | Path]], script: Script, folder: Path, env: Mapping[str, str]
) -> Measured:
    """`command` is given the model's URL."""
    # bubblewrap does not wait for its sandbox's first process. Adopting that orphan keeps its CPU time in the count.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    measured, log = Measured(), folder.with_name("output")

    def note_first(_: ModelRequest) -> None:
        if not measured.first_request_seconds:
            measured.first_request_seconds = time.monotonic() - started
            measured.first_request_cpu_seconds = sum(psutil.Process(agent.pid).cpu_times()[:4])

    with ScriptedModel(script, on_request=note_first) as model, log.open("w") as output:
        spent, started = children_seconds(), time.monotonic()
        agent = subprocess.Popen(
            command(model.url), cwd=folder, env={**model.environment, **env},
            stdin=subprocess.DEVNULL, stdout=output, stderr=output,
        )  # fmt: skip
        while agent.poll() is None:
            _sample(psutil.Process(agent.pid), measured)
            time.sleep(_SAMPLE_SECONDS)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    measured.cpu_seconds = children_seconds() - spent - measured.tests.seconds
    measured.requests, measured.output = model.requests, log.read_text()
    return measured


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _sample(agent: psutil.Process, measured: Measured) -> None:
    with suppress(psutil.Error, OSError, IndexError):
        high_water_kib = Path(f"/proc/{agent.pid}/status").read_text().split("VmHWM:")[1].split()[0]
        measured.peak_bytes = int(high_water_kib) * 1024
        family = agent.children(recursive=True)
        measured.servers.sample([each for each in family if each.name() == "postgres"])
        measured.tests.sample([each for each in family if each.name() == "python" and "unittest" in each.cmdline()])
