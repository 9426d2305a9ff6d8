"""A child process whose output is capped while it is read, and whose descendants end with it."""

import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import psutil

from harness.core.errors import QuerywrightError
from harness.workspace.limits import ResourceMeter

OUTPUT_BYTES = 24_000
_METER_SECONDS = 0.5
_LARGEST_PIPE_BYTES = 2**20

# The kernel's parent-death signal follows the thread that forked, so one lasting thread starts all.
_SPAWNER = ThreadPoolExecutor(max_workers=1, thread_name_prefix="spawner")


class CappedOutput:
    """Keeps the start and the end of a stream in bounded memory."""

    def __init__(self, limit: int) -> None:
        self._head_limit = limit // 3
        self._tail_limit = limit - self._head_limit
        self._head = bytearray()
        self._tail = bytearray()
        self._dropped = 0
        self._lock = threading.Lock()

    def write(self, chunk: bytes) -> None:
        with self._lock:
            room = self._head_limit - len(self._head)
            self._head += chunk[:room]
            self._tail += chunk[room:]
            excess = max(0, len(self._tail) - self._tail_limit)
            del self._tail[:excess]
            self._dropped += excess

    def take(self) -> str:
        """What has come since the last call."""
        with self._lock:
            gap = f"\n[... {self._dropped:,} bytes left out ...]\n".encode() if self._dropped else b""
            data = self._head + gap + self._tail
            self._head, self._tail, self._dropped = bytearray(), bytearray(), 0
        return data.decode(errors="replace")


@dataclass(frozen=True)
class Completed:
    exit_code: int
    output: str
    errors: str
    """Standard error, if it was kept apart. Otherwise it is part of `output`."""
    seconds: float
    killed: str | None
    """Why the harness ended the command, if it did."""

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and self.killed is None

    @property
    def ending(self) -> str:
        return f"stopped because {self.killed}" if self.killed else f"exit status {self.exit_code}"


class Process:
    def __init__(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: Path,
        meter: ResourceMeter | None = None,
        split_errors: bool = False,
        output_bytes: int = OUTPUT_BYTES,
        pass_fds: Sequence[int] = (),
    ) -> None:
        self.output = CappedOutput(output_bytes)
        self._errors = CappedOutput(output_bytes)
        self._killed: str | None = None
        self._ended = threading.Event()
        self._started_at = time.monotonic()
        self._seconds = 0.0

        def spawn() -> subprocess.Popen[bytes]:
            errors = subprocess.PIPE if split_errors else subprocess.STDOUT
            return subprocess.Popen(
                argv, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors,
                start_new_session=True, pass_fds=pass_fds,
            )  # fmt: skip

        try:
            self._child = _SPAWNER.submit(spawn).result()
        except FileNotFoundError as error:
            raise QuerywrightError(f"{error.filename} is missing. Run deploy/install.sh to install it.") from error
        streams = ((self._child.stdout, self.output), (self._child.stderr, self._errors))
        self._exited = os.eventfd(0)
        self._readers = [threading.Thread(target=self._drain, args=pair, daemon=True) for pair in streams if pair[0]]
        for reader in self._readers:
            reader.start()
        threading.Thread(target=self._reap, daemon=True).start()
        if meter:
            threading.Thread(target=self._watch, args=(meter,), daemon=True).start()

    @property
    def running(self) -> bool:
        return not self._ended.is_set()

    def wait(self, seconds: float) -> bool:
        """Whether the process ended within that time."""
        return self._ended.wait(max(0.0, seconds))

    def finish(self, seconds: float) -> Completed:
        """Wait for the process to end, and kill it if the time runs out."""
        try:
            if not self.wait(seconds):
                self.kill(f"it ran longer than {max(seconds, 0):.0f} s")
        finally:
            self.kill("the run ended")
        return Completed(self._child.returncode, self.output.take(), self._errors.take(), self._seconds, self._killed)

    def kill(self, reason: str = "the run ended") -> None:
        if not self.running:
            return
        self._killed = self._killed or reason
        family = self.family()
        for member in family:
            with suppress(psutil.Error):
                member.kill()
        self._ended.wait()

    def family(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            if self._child.returncode is None:
                parent = psutil.Process(self._child.pid)
                return [parent, *parent.children(recursive=True)]
        return []

    def _reap(self) -> None:
        # Waiting without reaping keeps the group's id ours until its other members are gone too.
        os.waitid(os.P_PID, self._child.pid, os.WEXITED | os.WNOWAIT)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()
        self._seconds = time.monotonic() - self._started_at
        os.eventfd_write(self._exited, 1)
        for reader in self._readers:
            reader.join()
        os.close(self._exited)
        self._ended.set()

    def _drain(self, stream: IO[bytes], output: CappedOutput) -> None:
        """Reads all that was written before the exit, and does not wait for a daemon that keeps the pipe open."""
        with stream:
            os.set_blocking(pipe := stream.fileno(), False)
            waiting = select.poll()
            for handle in (pipe, self._exited):
                waiting.register(handle, select.POLLIN)
            is_last = False
            while not is_last:
                is_last = self._exited in dict(waiting.poll())
                with suppress(BlockingIOError):
                    output.write(chunk := os.read(pipe, _LARGEST_PIPE_BYTES if is_last else 1 << 16))
                    is_last = is_last or not chunk

    def _watch(self, meter: ResourceMeter) -> None:
        while not self.wait(_METER_SECONDS):
            if reason := meter.exceeded(self.family()):
                self.kill(reason)
