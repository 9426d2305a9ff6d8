"""A server that we start in a sandbox, and the saved copies of its data folder that others start from."""

import os
import stat
import subprocess
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.core.text import one_line
from harness.dialects.database import Server
from harness.workspace.process import Process
from harness.workspace.spares import borrowed

START_SECONDS = 60
_ORIGIN = "origin"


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
        save_data(self.data, image)


def await_ready(title: str, process: Process, is_ready: Callable[[], bool]) -> None:
    for _ in range(START_SECONDS * 200):
        if is_ready():
            return
        if process.wait(0.005):
            break
    raise QuerywrightError(f"The {title} did not start: {one_line(process.output.take()[-400:])}")


def copy_contents(source: Path, target: Path) -> None:
    """Files that an earlier copy has put into the target are left as they are."""
    options = ["-R", "--update", "--remove-destination", "--preserve=mode,timestamps", "--reflink=auto"]
    subprocess.run(["cp", *options, "-T", source, target], check=True)


@contextmanager
def data_from(image: Path, shelf: Path, scratch: Path) -> Iterator[Path]:
    """A copy of the image. A server writes to few of its files, so the others can serve the next server too."""
    with borrowed(shelf, scratch) as spare:
        earlier = _Origin.of(spare.root)
        spare.keep_only(lambda found: bool(earlier and earlier.serves(image, found.path, found.facts)))
        copy_contents(image, spare.root)
        (spare.folder / _ORIGIN).write_bytes(bytes(image))
        yield spare.root


def save_data(data: Path, image: Path) -> None:
    """What is still as `data_from` gave it is linked, not copied. So a copy of either image can serve the other."""
    if origin := _Origin.of(data):
        _link_untouched(origin, data, image, ".")
    copy_contents(data, image)


def _link_untouched(origin: "_Origin", data: Path, image: Path, folder: str) -> None:
    (image / folder).mkdir(parents=True, exist_ok=True)
    for child in list(os.scandir(data / folder)):
        if not origin.serves(origin.image, path := f"{folder}/{child.name}", child.stat(follow_symlinks=False)):
            continue
        if child.is_dir(follow_symlinks=False):
            _link_untouched(origin, data, image, path)
        else:
            with suppress(OSError):  # Then it is copied.
                os.link(f"{origin.image}/{path}", f"{image}/{path}", follow_symlinks=False)


@dataclass(frozen=True)
class _Origin:
    """Which image a data folder was copied from, and when."""

    image: Path
    copied_at: int

    @classmethod
    def of(cls, data: Path) -> "_Origin | None":
        note = data.with_name(_ORIGIN)
        return cls(Path(os.fsdecode(note.read_bytes())), note.stat().st_mtime_ns) if note.exists() else None

    def serves(self, image: Path, path: str, used: os.stat_result) -> bool:
        """Whether what the copy has at that path is still what the image has."""
        try:
            saved = os.lstat(f"{image}/{path}")
            if stat.S_ISDIR(saved.st_mode):
                return used.st_mode == saved.st_mode
            # A server can forge a size and a time, so two images share only the files that are one and the same.
            is_shared = image == self.image or os.path.samestat(saved, os.lstat(f"{self.image}/{path}"))
        except (FileNotFoundError, NotADirectoryError):
            return False
        # No program can set a file's ctime back. The rest tells a file from one that moved here with its folder.
        is_untouched = used.st_ctime_ns < self.copied_at
        return is_shared and is_untouched and (used.st_size, used.st_mtime_ns) == (saved.st_size, saved.st_mtime_ns)
