"""The difference between two trees."""

import difflib
import functools
from dataclasses import dataclass

from harness.workspace.tree import Tree

# Files in which git finds a NUL byte travel as binary hunks. So must those that JSON could not carry.
_AS_BINARY = ("-c", "diff.exact.binary=true")


@dataclass(frozen=True)
class FileChange:
    """One file's text on both sides. A side that lacks the file has the empty text."""

    path: str
    before: str
    after: str

    @functools.cached_property
    def edits(self) -> list[tuple[range, range]]:
        """Each edit's line numbers before and after."""
        matcher = difflib.SequenceMatcher(None, self.before.split("\n"), self.after.split("\n"))
        return [
            (range(a + 1, b + 1), range(c + 1, d + 1)) for tag, a, b, c, d in matcher.get_opcodes() if tag != "equal"
        ]

    @functools.cached_property
    def removed_lines(self) -> dict[int, str]:
        lines = self.before.split("\n")
        return {number: lines[number - 1] for numbers, _ in self.edits for number in numbers}

    @functools.cached_property
    def added_lines(self) -> dict[int, str]:
        lines = self.after.split("\n")
        return {number: lines[number - 1] for _, numbers in self.edits for number in numbers}


@dataclass(frozen=True)
class Change:
    base: Tree
    patched: Tree

    @functools.cached_property
    def paths(self) -> list[str]:
        before, after = self.base.files, self.patched.files
        return sorted(path for path in before.keys() | after.keys() if before.get(path) != after.get(path))

    @property
    def added(self) -> list[str]:
        return [path for path in self.paths if path not in self.base.files]

    @functools.cached_property
    def texts(self) -> list[FileChange]:
        """The changed files that are not binary."""
        sides = self.base.read_many(self.paths), self.patched.read_many(self.paths)
        pairs = {path: [side.get(path, b"") for side in sides] for path in self.paths}
        return [
            FileChange(path, *(content.decode("utf-8-sig", errors="replace") for content in pair))
            for path, pair in pairs.items()
            if not any(b"\0" in content for content in pair)
        ]

    @functools.cached_property
    def patch(self) -> str:
        """Text whose UTF-8 bytes turn the base into the patched tree, exactly."""
        try:
            return self._diff("--binary", "--find-renames").decode()
        except UnicodeDecodeError:
            return "".join(self._patch_of(path) for path in self.paths)

    @functools.cached_property
    def readable(self) -> str:
        return self._diff("--find-renames", "--unified=8").decode(errors="replace")

    def _patch_of(self, path: str) -> str:
        try:
            return self._diff("--binary", path=path).decode()
        except UnicodeDecodeError:
            return self._diff("--binary", path=path, options=_AS_BINARY).decode()

    def _diff(self, *flags: str, path: str | None = None, options: tuple[str, ...] = ()) -> bytes:
        only = [path] if path else []
        command = ("-c", "core.quotePath=true", *options, "diff-tree", "-r", "--patch", *flags)
        return self.base.store.git(*command, self.base.id, self.patched.id, "--", *only)
