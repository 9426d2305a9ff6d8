"""Folders that hold exactly a tree's files."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.workspace.objects import blob_id
from harness.workspace.scratch import scratch_folder
from harness.workspace.spares import Leftover, borrowed
from harness.workspace.tree import Tree

_MOST_BYTES_TO_COMPARE = 2**20
_BYTECODE = re.compile(r"(?:^|/)__pycache__(?:/[^/]+\.pyc)?$")


@contextmanager
def fresh_copy(tree: Tree, *, with_bytecode: bool = False) -> Iterator[Path]:
    """A folder with the tree's files. An earlier copy is reused, keeping each file whose bytes and mode still match.

    `with_bytecode` also keeps what Python compiled in a copy of this very tree, which no other tree's code has touched.
    """
    home = tree.store.folder.parent
    # What git gives a new folder and a new file under this umask.
    allowed = tree.store.folder.stat().st_mode
    modes = {"100644": stat.S_IFREG | allowed & 0o666, "100755": stat.S_IFREG | allowed & 0o777}

    def is_intact(found: Leftover) -> bool:
        if not (entry := tree.files.get(found.path)):
            if spare.has_the_label and _BYTECODE.search(found.path):
                return found.facts.st_mode == (modes["100644"] if found.path.endswith(".pyc") else allowed)
            return found.path in tree.folders and found.facts.st_mode == allowed
        if found.facts.st_mode != modes.get(entry.mode) or found.facts.st_size > _MOST_BYTES_TO_COMPARE:
            return False
        return blob_id(found.read()) == entry.blob

    with scratch_folder() as scratch, borrowed(home.with_name("spares"), scratch, tree.id * with_bytecode) as spare:
        kept = spare.keep_only(is_intact)
        if missing := b"".join(os.fsencode(path) + b"\0" for path in tree.files if path not in kept):
            command = ("checkout-index", "--force", "-z", "--stdin")
            tree.store.git(*command, work_tree=spare.root, index=tree.store.index_of(tree), stdin=missing)
        yield spare.root
