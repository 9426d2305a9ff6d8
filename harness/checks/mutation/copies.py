"""Test environments whose code has one file replaced."""

import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.project import PreparedProject, TestEnvironment
from harness.workspace.scratch import is_plain_file, scratch_folder
from harness.workspace.tree import Tree


class SharedCopy:
    """One copy of the code, with its compiled modules, serves for as long as the tests leave it as it was.

    The databases are always fresh, since what one run left in them could fail the next.
    """

    def __init__(self, prepared: PreparedProject, code: Tree, stack: ExitStack) -> None:
        self._prepared = prepared
        self._code = code
        self._folder = stack.enter_context(ExitStack())
        self._untouched: Path | None = None
        self._writes = 0

    @contextmanager
    def test_env(self, schema: Tree, path: str, content: bytes) -> Iterator[TestEnvironment]:
        root, self._untouched = self._untouched, None
        # CI's steps have run in a used copy, and may have put a link to the host's files in this one's place.
        if not (root and (root / path).resolve() == root / path and is_plain_file(root / path)):
            root = self._fresh()
        caches = self._prepared.project.runner.caches
        original = (root / path).read_bytes()
        self._write(root / path, content)
        with self._prepared.test_env(schema, root=root) as test_env:
            times = _change_times(root, caches)
            yield test_env
        if _change_times(root, caches) == times and (root / path).resolve() == root / path:
            self._write(root / path, original)
            self._untouched = root

    def _fresh(self) -> Path:
        self._folder.close()
        root = self._folder.enter_context(scratch_folder())
        self._code.write_to(root)
        return root

    def _write(self, file: Path, content: bytes) -> None:
        """An interpreter may take a compiled module for current if the size and the second are the same."""
        self._writes += 1
        file.write_bytes(content)
        os.utime(file, (self._writes, self._writes))


def _change_times(root: Path, caches: Collection[str]) -> dict[str, int]:
    times: dict[str, int] = {}
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if name not in caches]
        times |= {f"{parent}/{name}": os.lstat(f"{parent}/{name}").st_ctime_ns for name in files}
        times |= {f"{parent}/{name}": 0 for name in folders}
    return times
