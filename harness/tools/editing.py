"""Tools that change files. An edit keeps every byte that it does not replace, and the file's line ends and mode."""

import difflib
import os
import re
from dataclasses import dataclass

from harness.core.errors import ToolError
from harness.core.text import listed
from harness.workspace.files import MAX_FILE_BYTES, Folder
from harness.workspace.working_copy import WorkingCopy, within

_UNDECODABLE = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class EditTools:
    copy: WorkingCopy
    folder: Folder

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace `old`, which must occur exactly once in the file, with `new`."""
        path = self._changeable(path)
        self._write(path, replace_once(self.folder.read(path), old, new))
        return f"Edited {path}."

    def create_file(self, path: str, content: str) -> str:
        """Create a file, or replace all of an existing one."""
        path = self._changeable(path)
        if (self.folder.root / path).exists() and b"\r\n" in self.folder.read(path):
            content = re.sub(r"\r?\n", "\r\n", content)
        self._write(path, content.encode())
        return f"Wrote {path}."

    def move_file(self, path: str, new_path: str) -> str:
        """Move or rename a file."""
        path, new_path = self._changeable(path, follow=False), self._changeable(new_path, follow=False)
        if os.path.lexists(self.folder.root / new_path):
            raise ToolError(f"{new_path} already exists.")
        self.folder.move(path, new_path)
        self.copy.written |= {path, new_path}
        return f"Moved {path} to {new_path}."

    def delete_file(self, path: str) -> str:
        """Delete a file."""
        path = self._changeable(path, follow=False)
        self.folder.delete(path)
        self.copy.written.add(path)
        return f"Deleted {path}."

    def _changeable(self, path: str, *, follow: bool = True) -> str:
        path = self.folder.relative(path, follow=follow)
        if not within(path, self.copy.scope):
            raise ToolError(f"{path} is out of scope. Only this may change: {listed(list(self.copy.scope))}.")
        return path

    def _write(self, path: str, content: bytes) -> None:
        if len(content) > MAX_FILE_BYTES:
            raise ToolError(f"{path} would be larger than {MAX_FILE_BYTES // 2**20} MB.")
        self.folder.write(path, content)
        self.copy.written.add(path)


def replace_once(content: bytes, old: str, new: str) -> bytes:
    """Find `old` in the text as `read_file` shows it, and change only the bytes that really differ from `new`."""
    raw = content.decode(errors="surrogateescape")
    shown = _UNDECODABLE.sub("\ufffd", raw).replace("\r\n", "\n")
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    start = _only_match(shown, old)
    if old == new:
        raise ToolError("`old` and `new` are the same.")
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    inserted = new[head : len(new) - tail]
    if _UNDECODABLE.search(raw) and not inserted.isascii():
        raise ToolError("The file is not UTF-8, so an edit can only insert ASCII. Make the edit smaller.")
    first, last = (_raw_offset(raw, offset) for offset in (start + head, start + len(old) - tail))
    nearest_end = re.search(r"\r?\n", raw[first:]) or re.search(r"\r?\n", raw)
    inserted = inserted.replace("\n", nearest_end[0] if nearest_end else "\n")
    return (raw[:first] + inserted + raw[last:]).encode(errors="surrogateescape")


def _common_length(first: str, second: str) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def _only_match(text: str, old: str) -> int:
    if not old:
        raise ToolError("`old` is empty. To write a whole file, use create_file.")
    starts = [match.start() for match in re.finditer(f"(?={re.escape(old)})", text)]
    if len(starts) > 1:
        lines = listed([str(text.count("\n", 0, start) + 1) for start in starts[:50]])
        raise ToolError(f"`old` occurs {len(starts)} times, at lines {lines}. Include more of the text around it.")
    if not starts:
        close = difflib.get_close_matches(old.strip("\n").split("\n")[0], text.split("\n"), n=1)
        hint = f" The closest to its first line is: {close[0]!r}" if close else ""
        raise ToolError(f"`old` does not occur in the file. It must match exactly, with indentation.{hint}")
    return starts[0]


def _raw_offset(raw: str, offset: int) -> int:
    """Where an offset in the text with plain line ends lies in the text as stored."""
    for match in re.finditer("\r\n", raw):
        if match.start() >= offset:
            break
        offset += 1
    return offset
