"""Writes files in the state folder. A file that cannot be written does not fail the round."""

import secrets
from contextlib import suppress
from pathlib import Path

import structlog

log = structlog.get_logger()


def write_whole(path: Path, content: bytes) -> bool:
    """Replaces the file atomically, and returns whether that worked. If not, the old content is still there."""
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        log.warning("record_not_written", path=str(path), cause=error.strerror)
        remove(draft)
        return False
    return True


def remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
