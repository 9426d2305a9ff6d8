"""What the writer is told of the repository's conventions and of earlier work."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePosixPath

from harness.checks.suite.layout import is_production
from harness.core.errors import QuerywrightError
from harness.core.records import Case
from harness.core.rounds import PastWork
from harness.core.text import decode_text, one_line
from harness.index import Index
from harness.stages.context import RunContext
from harness.workspace.tree import SYMLINK, Tree

_CONVENTIONS_FILE = "AGENTS.md"
_CONVENTIONS_BYTES = 1_000_000
_CONVENTIONS_CHARACTERS = 16_000
_MOST_CONVENTIONS_FILES = 4
_MOST_PAST_WORKS = 5
_MOST_OBJECTIONS = 3


def code_of_task(run: RunContext, cases: Sequence[Case], scouted: Iterable[str]) -> list[str]:
    """The production files that the task names, the scout read, or the patch so far changes."""
    words = {word.rstrip(".") for word in re.findall(r"[\w./-]+", run.task.text)}
    named = [path for path in run.start.files if "." in path and {path, posixpath.basename(path)} & words]
    noted = [note.path for note in run.task.notes if note.path]
    paths = [*(case.code_path for case in cases), *noted, *run.so_far.paths, *scouted, *named]
    return list(filter(is_production, dict.fromkeys(paths)))


def conventions(policy: Tree, paths: Sequence[str], add_gap: Callable[[str], None]) -> dict[str, str]:
    """The root's AGENTS.md, and those in the folders above the paths, outermost first."""
    folders = dict.fromkeys([PurePosixPath(), *(up for path in paths for up in reversed(PurePosixPath(path).parents))])
    files = [name for folder in folders if (name := str(folder / _CONVENTIONS_FILE)) in policy.files]
    texts: dict[str, str] = {}
    for name in files[:_MOST_CONVENTIONS_FILES]:
        try:
            texts[name] = decode_text(policy.read(_behind_link(policy, name)), name, _CONVENTIONS_BYTES).strip()
        except QuerywrightError as error:
            add_gap(f"The writer was not given the conventions in {name}. {error}")
    left = _CONVENTIONS_CHARACTERS
    for position, name in enumerate(sorted(texts, key=lambda name: len(texts[name]))):
        if len(texts[name]) > (room := left // (len(texts) - position)):
            add_gap(f"The writer was given only the first {room:,} characters of {name}.")
            texts[name] = texts[name][:room]
        left -= len(texts[name])
    return {name: text for name, text in texts.items() if text}


def _behind_link(tree: Tree, path: str) -> str:
    return tree.link_target(path) if tree.files[path].mode == SYMLINK else path


def past_work(run: RunContext, cases: Sequence[Case], paths: Sequence[str]) -> list[PastWork]:
    """Our earlier pull requests on the same files or tables, the closest first."""
    if not run.round.past:
        return []
    # A schema's file names every table, and would match them all.
    schema = {path for prepared in run.projects for path in prepared.schema_paths(run.base)}
    files = set(paths) - (schema - {*run.so_far.paths, *(case.code_path for case in cases)})
    tables = set(tables_in(run, run.start, sorted(files)))

    def closeness(past: PastWork) -> tuple[int, int]:
        return len(files.intersection(past.files)), len(tables.intersection(past.tables))

    related = sorted(
        (past for past in run.round.past if any(closeness(past))),
        key=lambda past: (bool(past.objections), closeness(past), past.number),
        reverse=True,
    )
    return [
        past.model_copy(update={"objections": [one_line(text, 500) for text in past.objections[:_MOST_OBJECTIONS]]})
        for past in related[:_MOST_PAST_WORKS]
    ]


def tables_in(run: RunContext, tree: Tree, paths: Sequence[str]) -> list[str]:
    return Index(tree, run.cache).tables_in(paths) if paths else []
