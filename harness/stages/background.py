"""Hands on what one stage has read, so that the next does not spend steps on reading it again."""

import re
from collections.abc import Sequence
from contextlib import suppress

from harness.core.errors import ToolError
from harness.model.transcript import Transcript
from harness.stages.overview import overview
from harness.stages.run import Run
from harness.tools.reading import excerpt

_ALL_CHARACTERS = 24_000
_SMALL_FILE_CHARACTERS = 8000
_MOST_FILES_AHEAD = 8
_SEARCH_HIT = re.compile(r"[^\n:]+:\d+:")
_FILE_HEADING = re.compile(r"\[(.+), lines \d+-\d+ of \d+")


def background(run: Run, changed: Sequence[str] = ()) -> str:
    """The overview, and as much as fits of what has been read. `changed` names the files edited since."""
    files = [text for path, text in run.scouted.items() if path not in changed]
    known, room = [], _ALL_CHARACTERS
    for text in (*files, *(() if changed else run.searched)):
        if len(text) <= room:
            known.append(text)
            room -= len(text)
    heading = ["These have been read for you, so there is no need to read them again:"] if known else []
    return "\n\n".join([overview(run), *heading, *known])


def read_ahead(run: Run, paths: Sequence[str]) -> None:
    """Add the small ones of these files, which the writer is sure to open."""
    present = [path for path in paths if path in run.start.files]
    for path, content in run.start.read_many(present[:_MOST_FILES_AHEAD]).items():
        with suppress(ToolError):
            if len(text := excerpt(path, content)) <= _SMALL_FILE_CHARACTERS:
                run.scouted[path] = run.trace.redact(text)


def keep_what_was_read(run: Run, transcript: Transcript) -> None:
    for turn in transcript.turns:
        for call, result in zip(turn.reply.calls, turn.results, strict=False):
            heading = _FILE_HEADING.match(result) if call.name == "read_file" else None
            if heading and result.partition("\n")[2] not in (known := run.scouted.get(heading[1], "")):
                run.scouted[heading[1]] = f"{known}\n{result}".strip()
            elif call.name == "search" and _SEARCH_HIT.match(result):
                run.searched.append(f"[search {call.arguments}]\n{result}")
