"""Tools that only read the repository."""

from dataclasses import dataclass

from harness.core.errors import ToolError
from harness.core.text import clip
from harness.languages.registry import reader_of
from harness.workspace.files import Folder
from harness.workspace.sandbox import Mount, Sandbox, SandboxSpec, require_program
from harness.workspace.scratch import scratch_folder

_READ_CHARACTERS = 40_000
_UNASKED_CHARACTERS = 10_000
"""The most that a read without a last line gives. What is read is paid for again in every later request."""
_OUTLINE_CHARACTERS = 3_000
_HEAD_LINES = 40
_MOST_CONTEXT_LINES = 40
_LINE_CHARACTERS = 2_000
_SEARCH_BYTES = 8_000
_SEARCH_SECONDS = 30
_NO_MATCH = 1


@dataclass(frozen=True)
class ReadTools:
    folder: Folder
    sandbox: Sandbox

    def read_file(self, path: str, start_line: int | None = None, end_line: int | None = None) -> str:
        """Read a range of a file's lines. Without one, a short file comes whole and a long one as an outline."""
        path = self.folder.relative(path)
        if (self.folder.root / path).is_dir():
            names = sorted(child.name + "/" * child.is_dir() for child in (self.folder.root / path).iterdir())
            return f"{path} is a folder. It holds: {' '.join(name for name in names[:300] if name != '.git/')}"
        content = self.folder.read(path)
        is_long = len(content) > _UNASKED_CHARACTERS and not (start_line or end_line)
        return (is_long and _outline(path, content)) or excerpt(path, content, start_line, end_line)

    def search(self, pattern: str, path: str | None = None, context: int | None = None) -> str:
        """Search with ripgrep (smart case), everywhere or under one path. `context` adds lines around each match."""
        path = self.folder.relative(path or ".")
        if not (self.folder.root / path).exists():
            raise ToolError(f"{path} does not exist.")
        if "\0" in pattern or len(pattern) > _LINE_CHARACTERS:
            raise ToolError(f"`pattern` must be text of at most {_LINE_CHARACTERS:,} characters, without NUL.")
        options = ["--line-number", "--with-filename", "--smart-case", "--hidden", "--no-require-git", "--sort=path"]
        options += ["--heading", f"--context={min(max(context or 0, 0), _MOST_CONTEXT_LINES)}"]
        options += ["--max-columns=240", "--max-columns-preview", "--glob=!.git", f"--regexp={pattern}", "--", path]
        with scratch_folder() as scratch:
            spec = SandboxSpec(scratch, [Mount(self.folder.root)], self.folder.root)
            process = self.sandbox.start([require_program("rg"), *options], spec, output_bytes=_SEARCH_BYTES)
            done = process.finish(_SEARCH_SECONDS)
        if done.exit_code == _NO_MATCH:
            return "No match."
        if not done.ok:
            raise ToolError(f"The search failed ({done.ending}): {done.output}")
        return "\n".join(line.removeprefix("./") for line in done.output.splitlines() if line)


def _outline(path: str, content: bytes) -> str:
    """The start of a file, and the lines of its definitions. Empty if they make up less than half of it."""
    text = content.decode("utf-8-sig", errors="replace")
    definitions = reader_of(path).definitions(text)
    outermost = [each for each in definitions if "." not in each.name]
    if 2 * sum(len(each.lines) for each in outermost) < text.count("\n") or not outermost:
        return ""
    for shown in (definitions, outermost):
        listing = "\n".join(
            f"{each.lines.start}-{each.lines.stop - 1} {'.' * each.name.count('.')}{each.name.rpartition('.')[2]}"
            for each in sorted(shown, key=lambda each: each.line)
        )
        if len(listing) <= _OUTLINE_CHARACTERS:
            break
    head = excerpt(path, content, 1, min(_HEAD_LINES, max(1, min(each.lines.start for each in outermost) - 1)))
    return f"{head}\n[The file is long. Read the ranges that you need:]\n{clip(listing, _OUTLINE_CHARACTERS)}"


def excerpt(path: str, content: bytes, start_line: int | None = None, end_line: int | None = None) -> str:
    if b"\0" in content:
        raise ToolError(f"{path} is binary ({len(content):,} bytes).")
    lines = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").removesuffix("\n").split("\n")
    first, last = max(start_line or 1, 1), min(end_line or len(lines), len(lines))
    if first > last:
        raise ToolError(
            f"{path} has {len(lines):,} lines, so there is nothing from {first} to {end_line or 'its end'}."
        )
    shown, size = [], 0
    for line in lines[first - 1 : last]:
        shown.append(line if len(line) <= _LINE_CHARACTERS else line[:_LINE_CHARACTERS] + "[... line cut]")
        if (size := size + len(shown[-1]) + 1) > (_READ_CHARACTERS if end_line else _UNASKED_CHARACTERS):
            break
    end = first + len(shown) - 1
    more = f"; read on with start_line={end + 1}" if end < last else ""
    return "\n".join([f"[{path}, lines {first}-{end} of {len(lines)}{more}]", *shown])
