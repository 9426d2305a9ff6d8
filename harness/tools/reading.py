"""Tools that only read the repository."""

from dataclasses import dataclass

from harness.core.errors import ToolError
from harness.workspace.files import Folder
from harness.workspace.sandbox import Mount, Sandbox, SandboxSpec, require_program
from harness.workspace.scratch import scratch_folder

_READ_CHARACTERS = 40_000
_LINE_CHARACTERS = 2_000
_SEARCH_BYTES = 12_000
_SEARCH_SECONDS = 30
_NO_MATCH = 1


@dataclass(frozen=True)
class ReadTools:
    folder: Folder
    sandbox: Sandbox

    def read_file(self, path: str, start_line: int | None = None, end_line: int | None = None) -> str:
        """Read a text file, or a range of its lines. Lines count from 1."""
        path = self.folder.relative(path)
        if (self.folder.root / path).is_dir():
            names = sorted(child.name + "/" * child.is_dir() for child in (self.folder.root / path).iterdir())
            return f"{path} is a folder. It holds: {' '.join(name for name in names[:300] if name != '.git/')}"
        return excerpt(path, self.folder.read(path), start_line, end_line)

    def search(self, pattern: str, path: str | None = None) -> str:
        """Search file contents with a regular expression (ripgrep syntax), everywhere or under one path.
        Gives path:line:text. A pattern in lower case also matches upper case."""
        path = self.folder.relative(path or ".")
        if not (self.folder.root / path).exists():
            raise ToolError(f"{path} does not exist.")
        if "\0" in pattern or len(pattern) > _LINE_CHARACTERS:
            raise ToolError(f"`pattern` must be text of at most {_LINE_CHARACTERS:,} characters, without NUL.")
        options = ["--line-number", "--with-filename", "--smart-case", "--hidden", "--no-require-git", "--sort=path"]
        options += ["--max-columns=240", "--max-columns-preview", "--glob=!.git", f"--regexp={pattern}", "--", path]
        with scratch_folder() as scratch:
            spec = SandboxSpec(scratch, [Mount(self.folder.root)], self.folder.root)
            process = self.sandbox.start([require_program("rg"), *options], spec, output_bytes=_SEARCH_BYTES)
            done = process.finish(_SEARCH_SECONDS)
        if done.exit_code == _NO_MATCH:
            return "No match."
        if not done.ok:
            raise ToolError(f"The search failed ({done.ending}): {done.output}")
        return "\n".join(line.removeprefix("./") for line in done.output.splitlines())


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
        if (size := size + len(shown[-1]) + 1) > _READ_CHARACTERS:
            break
    end = first + len(shown) - 1
    more = f"; read on with start_line={end + 1}" if end < last else ""
    return "\n".join([f"[{path}, lines {first}-{end} of {len(lines)}{more}]", *shown])
