"""Hands on what one stage has read, so that the next does not spend steps on reading it again."""

import re
from collections.abc import Sequence
from contextlib import suppress

from harness.checks.suite.layout import is_production
from harness.core.errors import ToolError
from harness.model.transcript import Transcript
from harness.stages.overview import overview
from harness.stages.run import Run
from harness.tools.reading import excerpt
from harness.workspace.change import Change
from harness.workspace.tree import Tree

_ALL_CHARACTERS = 24_000
_SMALL_FILE_CHARACTERS = 8000
_MOST_FILES_AHEAD = 8
_SEARCH_HIT = re.compile(r"[^\n:]+:\d+:")
_FILE_HEADING = re.compile(r"\[(.+), lines \d+-\d+ of \d+")


def background(run: Run, change: Change | None = None) -> str:
    """The overview, and as much as fits of what has been read. With a change, the files are as it leaves them."""
    texts = [*run.scouted.values(), *run.searched]
    if change:
        edited = _small_files(run, change.patched, list(filter(is_production, change.paths)))
        stale = {*change.paths, *run.so_far.paths}
        texts = [*edited.values(), *(text for path, text in run.scouted.items() if path not in stale)]
    known, room = [], _ALL_CHARACTERS
    for text in texts:
        if len(text) <= room:
            known.append(text)
            room -= len(text)
    heading = ["These have been read for you, so there is no need to read them again:"] if known else []
    return "\n\n".join([overview(run), *heading, *known])


def read_ahead(run: Run, paths: Sequence[str]) -> None:
    """Add the small ones of these files, which the writer is sure to open."""
    run.scouted |= _small_files(run, run.start, paths)


def _small_files(run: Run, tree: Tree, paths: Sequence[str]) -> dict[str, str]:
    present, texts = [path for path in paths if path in tree.files], {}
    for path, content in tree.read_many(present[:_MOST_FILES_AHEAD]).items():
        with suppress(ToolError):
            if len(text := excerpt(path, content)) <= _SMALL_FILE_CHARACTERS:
                texts[path] = run.trace.redact(text)
    return texts


def keep_what_was_read(run: Run, transcript: Transcript) -> None:
    for turn in transcript.turns:
        for call, result in zip(turn.reply.calls, turn.results, strict=False):
            heading = _FILE_HEADING.match(result) if call.name == "read_file" else None
            if heading and result.partition("\n")[2] not in (known := run.scouted.get(heading[1], "")):
                run.scouted[heading[1]] = f"{known}\n{result}".strip()
            elif call.name == "search" and _SEARCH_HIT.match(result):
                run.searched.append(f"[search {call.arguments}]\n{result}")
