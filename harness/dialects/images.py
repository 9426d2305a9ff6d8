"""Saved copies of a server's data folder."""

import os
import stat
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.workspace.spares import Leftover, borrowed


def copy_contents(source: Path, target: Path) -> None:
    """Files that an earlier copy has put into the target are left as they are."""
    options = ["-R", "--update", "--preserve=mode,timestamps", "--reflink=auto"]
    subprocess.run(["cp", *options, "-T", source, target], check=True)


@contextmanager
def data_from(image: Path, shelf: Path, scratch: Path) -> Iterator[Path]:
    """A copy of the image. A server writes to few of its files, so the others can serve the next server too."""
    with borrowed(shelf, scratch) as spare:
        origin = spare.folder / "origin"
        copied_at = origin.stat().st_mtime_ns if origin.exists() and origin.read_bytes() == bytes(image) else 0
        spare.keep_only(lambda found: _is_untouched(found, image, copied_at))
        copy_contents(image, spare.root)
        origin.write_bytes(bytes(image))
        yield spare.root


def _is_untouched(found: Leftover, image: Path, since: int) -> bool:
    try:
        saved, used = os.lstat(f"{image}/{found.path}"), found.facts
    except FileNotFoundError:
        return False
    if stat.S_ISDIR(saved.st_mode):
        return used.st_mode == saved.st_mode
    # No program can set a file's ctime back. The rest tells a file from one that moved here with its folder.
    return used.st_ctime_ns < since and (used.st_size, used.st_mtime_ns) == (saved.st_size, saved.st_mtime_ns)
