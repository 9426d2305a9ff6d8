"""What a stage is told about the repository before it starts reading."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.project import PreparedProject
from harness.stages.conversation import prompt
from harness.stages.run import Run
from harness.tools.reading import ReadTools
from harness.workspace.copies import fresh_copy
from harness.workspace.files import Folder
from harness.workspace.tree import Tree

SANDBOX_ROOT = Path("/workspace")
_DATABASE_PACKAGES = ("django", "sqlalchemy", "alembic", "psycopg", "psycopg2", "asyncpg", "clickhouse-connect")
_MOST_ENTRIES = 120


def overview(run: Run) -> str:
    packages = {prepared.project.path: _database_packages(prepared) for prepared in run.prepared_projects}
    projects = [prepared.project for prepared in run.prepared_projects]
    return prompt("overview", projects=projects, packages=packages, files=_listing(run.start))


def _database_packages(prepared: PreparedProject) -> list[str]:
    """A fault may show under only one version of an ORM or a driver."""
    installed = prepared.environment.packages()
    return [f"{name} {installed[name]}" for name in _DATABASE_PACKAGES if name in installed]


@contextmanager
def reading(run: Run, tree: Tree) -> Iterator[ReadTools]:
    with fresh_copy(tree) as root:
        yield ReadTools(Folder(root, SANDBOX_ROOT), run.sandbox)


def _listing(tree: Tree) -> list[str]:
    """Every file of a small repository. A larger one is cut off at the deepest level that fits."""
    paths = [path.split("/") for path in tree.files]
    for depth in range(max(map(len, paths), default=1), 0, -1):
        entries = Counter("/".join(parts[:depth]) + "/" * (len(parts) > depth) for parts in paths)
        if len(entries) <= _MOST_ENTRIES:
            break
    return [f"{name} ({count})" if name.endswith("/") else name for name, count in entries.items()][:_MOST_ENTRIES]
