"""A server that we start in a sandbox, and the saved copies of its data folder that others start from."""

import os
import stat
import subprocess
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.core.text import one_line
from harness.dialects.database import Server
from harness.workspace.process import Process
from harness.workspace.spares import Leftover, borrowed

START_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class PrivateServer(Server):
    is_private = True
    socket: Path
    statement_log: Path
    data: Path
    process: Process

    @abstractmethod
    def ask_to_stop(self) -> None: ...

    def save(self, image: Path) -> None:
        """Stop the server and keep its data."""
        self.ask_to_stop()
        if not (stopped := self.process.finish(START_SECONDS)).ok:
            raise QuerywrightError(f"The private {self.engine} did not stop cleanly: {one_line(stopped.output[-400:])}")
        copy_contents(self.data, image)


def await_ready(title: str, process: Process, is_ready: Callable[[], bool]) -> None:
    for _ in range(START_SECONDS * 200):
        if is_ready():
            return
        if process.wait(0.005):
            break
    raise QuerywrightError(f"The {title} did not start: {one_line(process.output.take()[-400:])}")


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
