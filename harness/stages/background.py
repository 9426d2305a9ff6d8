"""What a stage is told about the repository at its start, so that it spends no steps on what is known already."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from harness.checks.suite.layout import is_production
from harness.core.errors import ToolError
from harness.core.text import clip
from harness.languages.registry import reader_of
from harness.project import PreparedProject
from harness.stages.context import RunContext
from harness.stages.conversation import prompt
from harness.tools.reading import excerpt
from harness.workspace.change import Change, FileChange
from harness.workspace.tree import Tree

_LISTING_CHARACTERS = 1500
_MOST_FILES_AHEAD = 8
_SMALL_FILE_CHARACTERS = 8000
_ALL_FILES_CHARACTERS = 12_000
_TINY_FILE_CHARACTERS = 2000
_FUNCTION_CHARACTERS = 5000
_ALL_FUNCTIONS_CHARACTERS = 8000


def overview(run: RunContext, *, with_files: bool) -> str:
    packages = {prepared.project.path: _database_packages(prepared) for prepared in run.projects}
    projects = [prepared.project for prepared in run.projects]
    return prompt("overview", projects=projects, packages=packages, files=_listing(run.start) if with_files else "")


def small_files(run: RunContext, paths: Sequence[str]) -> str:
    present, texts = [path for path in paths if path in run.start.files], []
    for path, content in run.start.read_many(present[:_MOST_FILES_AHEAD]).items():
        with suppress(ToolError):
            texts.append(excerpt(path, content, 1, content.count(b"\n") + 1))
    return _read_ahead(run, texts, _SMALL_FILE_CHARACTERS, _ALL_FILES_CHARACTERS)


def around_edits(run: RunContext, change: Change) -> str:
    """The edited production functions, as the change leaves them. The diff shows a new file whole."""
    edited = [file for file in change.texts if is_production(file.path) and file.before and file.after]
    texts = (text for file in edited[:_MOST_FILES_AHEAD] for text in _edited_parts(file))
    return _read_ahead(run, texts, _FUNCTION_CHARACTERS, _ALL_FUNCTIONS_CHARACTERS)


def _edited_parts(file: FileChange) -> Iterator[str]:
    if len(file.after) <= _TINY_FILE_CHARACTERS:
        yield excerpt(file.path, file.after.encode())
        return
    functions = [each.lines for each in reader_of(file.path).definitions(file.after) if each.is_function]
    outermost = (next((each for each in functions if lines.start in each), None) for _, lines in file.edits)
    for lines in dict.fromkeys(filter(None, outermost)):
        yield excerpt(file.path, file.after.encode(), lines.start, lines.stop - 1)


def _read_ahead(run: RunContext, texts: Iterable[str], most_each: int, room: int) -> str:
    known = []
    for text in texts:
        if len(text) <= min(most_each, room):
            known.append(run.trace.redact(text))
            room -= len(text)
    return "\n\n".join(["These have been read for you:", *known]) if known else ""


def _database_packages(prepared: PreparedProject) -> list[str]:
    """A fault may show under only one version of an ORM or a driver."""
    return [f"{name} {version}" for name, version in prepared.environment.database_packages().items()]


def _listing(tree: Tree) -> str:
    """Every file of a small repository. A larger one is cut off at the deepest level that fits."""
    paths = [path.split("/") for path in tree.files if not path.startswith(".")]
    for depth in range(max(map(len, paths), default=1), 0, -1):
        entries = Counter(
            (*parts[: depth - 1], parts[depth - 1] + "/") if len(parts) > depth else (*parts,) for parts in paths
        )
        by_folder = defaultdict(list)
        for (*folder, name), count in entries.items():
            by_folder["/".join(folder) or "."].append(f"{name}({count})" if name.endswith("/") else name)
        text = "\n".join(f"{folder}/: {' '.join(names)}" for folder, names in by_folder.items())
        if len(text) <= _LISTING_CHARACTERS:
            break
    return clip(text, _LISTING_CHARACTERS)
