"""What a stage is told about the repository at its start, so that it spends no steps on what is known already."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from harness.checks.suite.layout import is_production
from harness.core.errors import ToolError
from harness.model.transcript import Transcript
from harness.project import PreparedProject
from harness.stages.context import RunContext
from harness.stages.conversation import prompt
from harness.tools.reading import excerpt
from harness.workspace.change import Change
from harness.workspace.tree import Tree

_MOST_ENTRIES = 120
_ALL_CHARACTERS = 12_000
_SMALL_FILE_CHARACTERS = 8000
_MOST_FILES_AHEAD = 8
_SEARCH_HIT = re.compile(r"[^\n:]+:\d+:")
_FILE_HEADING = re.compile(r"\[(.+), lines \d+-\d+ of \d+")


@dataclass(frozen=True)
class Excerpts:
    """What earlier stages have read."""

    files: Mapping[str, str] = field(default_factory=dict)
    """By path."""
    searches: Sequence[str] = ()

    def with_files(self, run: RunContext, paths: Sequence[str]) -> "Excerpts":
        """Adds the small ones of these files, which the writer is sure to open. They come first."""
        small = _small_files(run, run.start, paths)
        return Excerpts({**small, **self.files, **small}, self.searches)

    def with_results_of(self, transcript: Transcript) -> "Excerpts":
        files, searches = dict(self.files), list(self.searches)
        for turn in transcript.turns:
            for call, result in zip(turn.reply.calls, turn.results, strict=False):
                heading = _FILE_HEADING.match(result) if call.name == "read_file" else None
                if heading and result.partition("\n")[2] not in (known := files.get(heading[1], "")):
                    files[heading[1]] = f"{known}\n{result}".strip()
                elif call.name == "search" and _SEARCH_HIT.match(result):
                    searches.append(f"[search {call.arguments}]\n{result}")
        return Excerpts(files, searches)


def edited_files(run: RunContext, change: Change) -> Excerpts:
    """The small ones, as the change leaves them. The diff shows a new file whole."""
    edited = [path for path in change.paths if is_production(path) and path not in change.added]
    return Excerpts(_small_files(run, change.patched, edited))


def background(run: RunContext, read: Excerpts) -> str:
    """The overview, and as much as fits of what has been read."""
    texts = [*read.files.values(), *read.searches]
    known, room = [], _ALL_CHARACTERS
    for text in texts:
        if len(text) <= room:
            known.append(text)
            room -= len(text)
    heading = ["These have been read for you, so there is no need to read them again:"] if known else []
    return "\n\n".join([_overview(run), *heading, *known])


def _small_files(run: RunContext, tree: Tree, paths: Sequence[str]) -> dict[str, str]:
    present, texts = [path for path in paths if path in tree.files], {}
    for path, content in tree.read_many(present[:_MOST_FILES_AHEAD]).items():
        with suppress(ToolError):
            if len(text := excerpt(path, content)) <= _SMALL_FILE_CHARACTERS:
                texts[path] = run.trace.redact(text)
    return texts


def _overview(run: RunContext) -> str:
    packages = {prepared.project.path: _database_packages(prepared) for prepared in run.projects}
    projects = [prepared.project for prepared in run.projects]
    return prompt("overview", projects=projects, packages=packages, files=_listing(run.start))


def _database_packages(prepared: PreparedProject) -> list[str]:
    """A fault may show under only one version of an ORM or a driver."""
    return [f"{name} {version}" for name, version in prepared.environment.database_packages().items()]


def _listing(tree: Tree) -> list[str]:
    """Every file of a small repository. A larger one is cut off at the deepest level that fits."""
    paths = [path.split("/") for path in tree.files]
    for depth in range(max(map(len, paths), default=1), 0, -1):
        entries = Counter("/".join(parts[:depth]) + "/" * (len(parts) > depth) for parts in paths)
        if len(entries) <= _MOST_ENTRIES:
            break
    return [f"{name} ({count})" if name.endswith("/") else name for name, count in entries.items()][:_MOST_ENTRIES]
