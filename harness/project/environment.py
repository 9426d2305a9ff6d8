"""The installed packages that a project's commands run with. Repository code may have written any of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.project.plan import Project
from harness.workspace.files import Folder
from harness.workspace.sandbox import Mount
from harness.workspace.tree import Tree

WORKSPACE = Path("/workspace")
PRODUCTS_FOLDER = "querywright-products"
"""In an environment: files that the setup wrote among the code and that the code needs, such as a _version.py."""
_MAX_BYTES = 100_000_000


@dataclass(frozen=True)
class Environment(ABC):
    prefix: Path
    origin: str
    system: Sequence[Mount] = field(default=(), kw_only=True)
    """What adds the system packages that the project's CI installs."""
    lacks: Sequence[str] = field(default=(), kw_only=True)
    """A sentence for each part of CI's toolchain that could not be had."""

    @property
    @abstractmethod
    def version(self) -> str | None:
        """Of the language."""

    @property
    @abstractmethod
    def mounts(self) -> list[Mount]:
        """That of `prefix` comes first."""

    @property
    @abstractmethod
    def gaps(self) -> list[str]: ...

    @abstractmethod
    def variables(self, project: Project, given: Mapping[str, str], root: Path, source: Path) -> dict[str, str]:
        """Those to add to `given`, so that commands use it and the code in `root`, which is a copy of `source`."""

    @abstractmethod
    def database_packages(self) -> dict[str, str]:
        """The version of each installed ORM and driver, by name."""

    @property
    def products(self) -> list[str]:
        """The paths in `PRODUCTS_FOLDER`."""
        folder = self.prefix / PRODUCTS_FOLDER
        found = () if folder.is_symlink() else folder.rglob("*")
        return [str(path.relative_to(folder)) for path in found if not path.is_symlink() and path.is_file()]


@dataclass(frozen=True)
class PatchedEnvironment:
    """The one for code that has a patch's dependency files. The base keeps its own."""

    environment: Environment
    key: str
    base: Tree
    paths: Sequence[str]
    """The dependency files that the patch changes."""

    def serves(self, tree: Tree) -> bool:
        return any(tree.files.get(path) != self.base.files.get(path) for path in self.paths)

    def serves_copy(self, code: Path) -> bool:
        """For a folder of code, which may be of another tree than the schema beside it."""
        before = self.base.read_many(self.paths)
        return any(Folder(code).read_if_plain(path, _MAX_BYTES) != before.get(path) for path in self.paths)
