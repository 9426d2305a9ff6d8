"""Keeps a worker's disk from filling up."""

import asyncio
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import structlog

from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.workspace.cache import Cache
from harness.workspace.scratch import remove_tree, sweep_abandoned

_FOLDERS = ("runs", "rounds", "unpublished", "patches")
_EVERY_SECONDS = 3600

log = structlog.get_logger()


async def keep_pruning(settings: Settings, age: timedelta) -> None:
    while True:
        try:
            await asyncio.to_thread(prune, settings, age)
        except (OSError, QuerywrightError) as error:
            log.warning("pruning_failed", cause=str(error))
        await asyncio.sleep(_EVERY_SECONDS)


def prune(settings: Settings, age: timedelta) -> None:
    """Removes records and caches that are older than `age`. Several workers may do so at once in one folder."""
    sweep_abandoned()
    cutoff, removed = time.time() - age.total_seconds(), 0
    for name in _FOLDERS:
        for path in (settings.state_dir.expanduser() / name).glob("*"):
            with suppress(FileNotFoundError):
                removed += _remove_if_older(path, cutoff)
    Cache(settings.cache_folder).prune(max_idle_seconds=age.total_seconds())
    if removed:
        log.info("pruned", records=removed)


def _remove_if_older(path: Path, cutoff: float) -> bool:
    """Removes a file or a folder unless anything in it has changed since `cutoff`. Returns whether it did."""
    is_folder = path.is_dir() and not path.is_symlink()
    if any(part.lstat().st_mtime >= cutoff for part in (path, *(path.rglob("*") if is_folder else ()))):
        return False
    if is_folder:
        remove_tree(path)
    else:
        path.unlink()
    return True
