"""Keeps a worker's disk from filling up."""

import asyncio
import time
from contextlib import suppress
from datetime import timedelta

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
    """Several workers may do this at once in one folder."""
    sweep_abandoned()
    cutoff, removed = time.time() - age.total_seconds(), 0
    for name in _FOLDERS:
        for path in (settings.state_dir.expanduser() / name).glob("*"):
            with suppress(FileNotFoundError):
                is_folder = path.is_dir() and not path.is_symlink()
                if all(part.lstat().st_mtime < cutoff for part in (path, *(path.rglob("*") if is_folder else ()))):
                    remove_tree(path) if is_folder else path.unlink()
                    removed += 1
    Cache(settings.cache_folder).prune(max_idle_seconds=age.total_seconds())
    if removed:
        log.info("pruned", records=removed)
