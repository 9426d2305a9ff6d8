"""Limits on what a command and its descendants may use."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from harness.workspace.scratch import folder_bytes

MEGABYTE = 2**20


@dataclass(frozen=True)
class ResourceLimits:
    memory_mb: int = 8192
    processes: int = 512
    disk_mb: int = 8192
    cores: int | None = None
    """How many a run of the tests is split over. None for all."""


class ResourceMeter:
    """Measures one process tree from outside. The kernel's rlimits would not do: they are per process, or skip root."""

    def __init__(self, limits: ResourceLimits, folders: Sequence[Path]) -> None:
        self._limits = limits
        self._folders = folders
        self._free_at_start = self._free_bytes()

    def exceeded(self, family: Sequence[psutil.Process]) -> str | None:
        limits = self._limits
        if len(family) > limits.processes:
            return f"it started more than {limits.processes:,} processes"
        if sum(map(_private_bytes, family)) > limits.memory_mb * MEGABYTE:
            return f"it used more than {limits.memory_mb:,} MB of memory"
        # Free space is cheap to read but also moves with other programs, so it only decides when to count.
        allowed = limits.disk_mb * MEGABYTE
        if self._free_at_start - self._free_bytes() > allowed // 2 and sum(map(folder_bytes, self._folders)) > allowed:
            return f"it filled more than {limits.disk_mb:,} MB of disk"
        return None

    def _free_bytes(self) -> int:
        with suppress(OSError, IndexError):
            return shutil.disk_usage(self._folders[0]).free
        return 0


def _private_bytes(process: psutil.Process) -> int:
    with suppress(psutil.Error):
        memory = process.memory_info()
        return int(memory.rss - memory.shared)
    return 0
