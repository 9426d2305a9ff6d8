"""Keeps what a large suite did on a tree, so that a later review runs only what has changed since."""

import json
import os
import uuid
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from harness.checks.suite.observe import Exercised, LineCoverage, Observed, TestResult
from harness.checks.suite.reach_map import ReachMap
from harness.languages.registry import is_program
from harness.project import PreparedProject
from harness.workspace.cache import fingerprint
from harness.workspace.change import Change
from harness.workspace.process import Completed
from harness.workspace.tree import Tree, TreeEntry

_FORMAT = "3"
_MOST_KEPT = 8
_RUN, _FILES, _EDITS, _SOURCES = "run.json", "files", "edits.json", "sources/"
_OF_A_BASE, _OF_A_PATCH = ".base.zip", ".patch.zip"


@dataclass(frozen=True)
class _Stored:
    done: Completed
    tests: Mapping[str, TestResult]
    statements: int
    map: ReachMap
    litter: Sequence[str]


@dataclass(frozen=True)
class KnownRun:
    tree: Tree
    """Where it differs from the tree that was asked about, only its programs have their real content."""
    observed: Observed
    litter: Sequence[str]


class KnownRuns:
    """A patch's code could write any map, so that one serves only once a base has all of the patch's edits."""

    def __init__(self, prepared: PreparedProject) -> None:
        self._prepared = prepared

    def nearest(self, tree: Tree) -> KnownRun | None:
        """The run that has most files in common with a base."""
        with self._folder(tree) as folder:
            # Another run may drop a file at any time, and without one the tests simply run.
            for patch in folder.glob(f"*{_OF_A_PATCH}"):
                with suppress(OSError, ValueError, zipfile.BadZipFile):
                    if _is_merged(patch, tree):
                        patch.replace(folder / patch.name.replace(_OF_A_PATCH, _OF_A_BASE))
            with suppress(OSError, ValueError, zipfile.BadZipFile):
                if files := list(folder.glob(f"*{_OF_A_BASE}")):
                    return _read(min(files, key=lambda file: len(_differences(file, tree))), tree)
        return None

    def keep(self, tree: Tree, run: Observed, litter: Sequence[str]) -> None:
        assert run.tests is not None
        stored = _Stored(run.done, run.tests, run.reach.statements, run.map, litter)
        edits = {path: tree.files.get(path) for path in Change(self._prepared.checkout.base, tree).paths}
        with self._folder(tree) as folder:
            draft = folder / uuid.uuid4().hex
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(_RUN, TypeAdapter(_Stored).dump_json(stored))
                archive.writestr(_FILES, "\0".join(_listing(tree)).encode(errors="surrogateescape"))
                archive.writestr(_EDITS, json.dumps({path: entry and entry.blob for path, entry in edits.items()}))
                sources = tree.read_many(filter(is_program, tree.files))
                for blob, content in {tree.files[path].blob: content for path, content in sources.items()}.items():
                    archive.writestr(_SOURCES + blob, content)
            draft.replace(folder / (tree.id + (_OF_A_PATCH if edits else _OF_A_BASE)))
            with suppress(FileNotFoundError):
                for kind in (_OF_A_BASE, _OF_A_PATCH):
                    for file in sorted(folder.glob(f"*{kind}"), key=os.path.getmtime)[:-_MOST_KEPT]:
                        file.unlink()

    def _folder(self, tree: Tree) -> AbstractContextManager[Path]:
        """There is one for all that can change a test's outcome, besides the tree's files."""
        prepared = self._prepared
        project = prepared.project.model_dump_json(exclude={"gaps"})
        key = fingerprint(_FORMAT, project, prepared.surroundings_key(tree))
        return prepared.cache.entry("test-runs", key, lambda _: None)


def _is_merged(patch: Path, tree: Tree) -> bool:
    with zipfile.ZipFile(patch) as archive:
        edits = json.loads(archive.read(_EDITS))
    return all(blob == (tree.files[path].blob if path in tree.files else None) for path, blob in edits.items())


def _listing(tree: Tree) -> list[str]:
    return [f"{entry.mode} {entry.blob} {path}" for path, entry in tree.files.items()]


def _differences(file: Path, tree: Tree) -> dict[str, TreeEntry | None]:
    """What the stored tree has in the places where it is not this one."""
    with zipfile.ZipFile(file) as archive:
        rows = [row.split(" ", 2) for row in archive.read(_FILES).decode(errors="surrogateescape").split("\0")]
    stored = {path: TreeEntry(mode, blob) for mode, blob, path in rows}
    return {path: stored.get(path) for path in {*stored, *tree.files} if stored.get(path) != tree.files.get(path)}


def _read(file: Path, tree: Tree) -> KnownRun:
    entries = _differences(file, tree)
    with zipfile.ZipFile(file) as archive:
        stored, sources = TypeAdapter(_Stored).validate_json(archive.read(_RUN)), set(archive.namelist())
        for path, entry in entries.items():
            if entry:
                content = archive.read(name) if (name := _SOURCES + entry.blob) in sources else name.encode()
                entries[path] = TreeEntry(entry.mode, tree.store.add_blob(content))
    file.touch()
    reach = Exercised(stored.statements, frozenset(), LineCoverage())
    observed = Observed(stored.done, stored.tests, reach, map=stored.map, carried=frozenset(stored.tests))
    return KnownRun(tree.with_entries(entries), observed, stored.litter)
