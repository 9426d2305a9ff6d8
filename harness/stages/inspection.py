"""The tools with which a stage looks at a tree without changing it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.core.budget import Budget
from harness.stages.context import RunContext
from harness.tools.engines import EvidenceTools
from harness.tools.reading import ReadTools
from harness.tools.sql import SqlTool
from harness.workspace.copies import fresh_copy
from harness.workspace.files import Folder
from harness.workspace.tree import Tree

SANDBOX_ROOT = Path("/workspace")


@contextmanager
def reading_tools(run: RunContext, tree: Tree) -> Iterator[list[Callable[..., str]]]:
    with fresh_copy(tree) as root:
        reader = ReadTools(Folder(root, SANDBOX_ROOT), run.sandbox)
        yield [reader.read_file, reader.search]


def database_tools(run: RunContext, tree: Callable[[], Tree], budget: Budget) -> list[Callable[..., str]]:
    engines = EvidenceTools(run.projects, tree, budget, run.checkpoint.add_gaps)
    return [SqlTool(run.projects, tree, budget).run_sql, *engines.tools]
