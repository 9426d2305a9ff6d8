"""Folders that are slow to build, kept by the hash of what they are built from."""

import fcntl
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.workspace.scratch import folder_bytes, remove_tree, remove_unless_locked

MAX_BYTES = 20 * 2**30
MAX_IDLE_SECONDS = 30 * 24 * 3600


def fingerprint(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()[:20]


class Cache:
    def __init__(self, folder: Path, scope: str = "") -> None:
        """Caches with different scopes share the folder and its limits, but no entry."""
        self._folder = folder
        self._scope = scope

    def has(self, kind: str, key: str) -> bool:
        return _marker(self._place(kind, key)).exists()

    @contextmanager
    def entry(self, kind: str, key: str, build: Callable[[Path], None]) -> Iterator[Path]:
        """The entry's folder, which `build` fills in place the first time. It is safe from `prune` while in use."""
        folder = self._place(kind, key)
        with self._build_lock(folder):
            if not _marker(folder).exists():
                remove_tree(folder)
            folder.mkdir(exist_ok=True)
            in_use = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(in_use, fcntl.LOCK_SH)
                if not _marker(folder).exists():
                    build(folder)
                    _marker(folder).write_text(str(folder_bytes(folder)))
                _marker(folder).touch()
            except BaseException:
                remove_tree(folder)
                os.close(in_use)
                raise
        try:
            yield folder
        finally:
            os.close(in_use)

    def prune(self, max_bytes: int = MAX_BYTES, max_idle_seconds: float = MAX_IDLE_SECONDS) -> None:
        """Drop idle entries, and then the least recently used ones past the size limit."""
        entries = []
        for marker in self._folder.glob("*.ready"):
            with suppress(OSError, ValueError):
                entries.append((marker.stat().st_mtime, int(marker.read_text()), marker.with_suffix("")))
        total = 0
        for used_at, size, folder in sorted(entries, reverse=True):
            total += size
            if total > max_bytes or time.time() - used_at > max_idle_seconds:
                self.drop(folder.name)

    def last_uses(self) -> dict[str, int]:
        """When each entry was last opened, in nanoseconds, by its name: the kind, a dash and the key."""
        return {marker.stem: marker.stat().st_mtime_ns for marker in self._folder.glob("*.ready")}

    def drop(self, name: str) -> None:
        """Remove an entry, unless it is in use."""
        with self._build_lock(folder := self._folder / name), suppress(FileNotFoundError):
            if remove_unless_locked(folder):
                _marker(folder).unlink()

    def _place(self, kind: str, key: str) -> Path:
        return self._folder / f"{kind}-{fingerprint(self._scope, key) if self._scope else key}"

    @contextmanager
    def _build_lock(self, folder: Path) -> Iterator[None]:
        try:
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            lock = folder.with_name(folder.name + ".lock").open("w")
        except OSError as error:
            raise QuerywrightError(
                f"Cannot write to {self._folder}: {error.strerror}. Set QUERYWRIGHT_STATE_DIR to a writable folder."
            ) from error
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                _marker(folder).unlink(missing_ok=True)
            yield


def _marker(folder: Path) -> Path:
    return folder.with_name(folder.name + ".ready")
