"""A Python environment that a project's commands run in. Repository code may have written any of it."""

import posixpath
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from harness.core.text import listed
from harness.project.environment import WORKSPACE, Environment
from harness.project.plan import Project
from harness.workspace.files import Folder
from harness.workspace.sandbox import SYSTEM_PATH, Mount

BROKEN_PLUGINS_FILE = "querywright-broken-plugins"

_PROGRAMS = Path(__file__).resolve().with_name("programs")
_SITE_PACKAGES = "lib/python*/site-packages"
_DATABASE_PACKAGES = ("django", "sqlalchemy", "alembic", "psycopg", "psycopg2", "asyncpg", "clickhouse-connect")
_MAX_BYTES = 1_000_000
# Libraries in Querywright's own environment bring these, and loading them makes pytest three times slower to start.
_OWN_LIBRARIES_PLUGINS = ("anyio", "hypothesispytest", "platformdirs", "respx")


@dataclass(frozen=True)
class PythonEnvironment(Environment):
    interpreter: Path
    """The installation that a virtual environment's Python belongs to."""
    foreign_plugins: tuple[str, ...] = ()
    """pytest plug-ins that are installed here although the project never asked for them."""

    @classmethod
    def own(cls, reason: str) -> "PythonEnvironment":
        lent = cls.at(Path(sys.prefix), f"Querywright's own, since {reason}")
        return replace(lent, foreign_plugins=_OWN_LIBRARIES_PLUGINS)

    @classmethod
    def at(cls, prefix: Path, origin: str) -> "PythonEnvironment":
        """Never call this on a folder that a repository wrote: the target of its `bin/python` gets mounted."""
        return cls(prefix, origin, (prefix / "bin" / "python").resolve().parents[1])

    @property
    def mounts(self) -> list[Mount]:
        # uv reaches an installation through a link named after its minor version.
        links = [link for link in self.interpreter.parent.glob("cpython-*") if link.resolve() == self.interpreter]
        return [Mount(folder) for folder in dict.fromkeys([self.prefix, self.interpreter, *links, _PROGRAMS])]

    @property
    def activation(self) -> dict[str, str]:
        variables = {"PATH": f"{self.prefix}/bin:{SYSTEM_PATH}:{_PROGRAMS}", "VIRTUAL_ENV": str(self.prefix)}
        if "hostedtoolcache" in self.interpreter.parts:
            variables["LD_LIBRARY_PATH"] = str(self.interpreter / "lib")
        return variables

    def variables(self, project: Project, given: Mapping[str, str], root: Path, source: Path) -> dict[str, str]:
        own = [posixpath.join(project.path, folder) for folder in (*project.import_roots, ".", "src")]
        roots = dict.fromkeys(posixpath.normpath(root / folder) for folder in (*own, *self._editable_roots(source)))
        variables = self.activation | {"PYTHONPATH": ":".join(filter(None, [*roots, given.get("PYTHONPATH")]))}
        if off := [f"-p no:{plugin}" for plugin in (*self._broken_plugins, *self.foreign_plugins)]:
            variables["PYTEST_ADDOPTS"] = " ".join([given.get("PYTEST_ADDOPTS", ""), *off]).strip()
        return variables

    @property
    def gaps(self) -> list[str]:
        broken = listed(self._broken_plugins)
        return [f"These plug-ins cannot load under the project's pytest, and are off: {broken}."] if broken else []

    def database_packages(self) -> dict[str, str]:
        installed = self.packages()
        return {name: installed[name] for name in _DATABASE_PACKAGES if name in installed}

    @property
    def version(self) -> str | None:
        """Its minor version, such as 3.12."""
        return next((path.parent.name.removeprefix("python") for path in self._site_packages()), None)

    @property
    def _broken_plugins(self) -> list[str]:
        """pytest plug-ins that came with the setup and cannot load under its pytest."""
        return re.findall(r"(?m)^broken ([\w.-]+)$", self._text(self.prefix / BROKEN_PLUGINS_FILE))

    def packages(self) -> dict[str, str]:
        """Each one's version, by name."""
        found = (path.stem.partition("-") for folder in self._site_packages() for path in folder.glob("*.*-info"))
        return {canonicalize_name(name): version for name, _, version in found}

    def _editable_roots(self, source: Path) -> list[str]:
        """The repository's folders that editable installs import from. Each run puts its own copy of them first."""
        inside = re.compile(rf"""(?:^|['"])(?:{re.escape(str(source))}|{WORKSPACE})/([^'"\n]+)""", re.MULTILINE)
        roots = []
        for pattern in ("*.pth", "__editable__*finder.py"):
            for file in sorted(file for folder in self._site_packages() for file in folder.glob(pattern)):
                text = self._text(file).partition("NAMESPACES")[0]
                # A .pth file names a root, and a finder names the packages in one.
                roots += [path if file.suffix == ".pth" else str(Path(path).parent) for path in inside.findall(text)]
        return list(dict.fromkeys(roots))

    def _site_packages(self) -> list[Path]:
        """The environment's site-packages folders, except those behind a symbolic link."""
        root = self.prefix.resolve()
        found = sorted(self.prefix.glob(_SITE_PACKAGES))
        return [path for path in found if path.resolve() == root / path.relative_to(self.prefix)]

    def _text(self, file: Path) -> str:
        content = Folder(self.prefix).read_if_plain(str(file.relative_to(self.prefix)), _MAX_BYTES)
        return (content or b"").decode(errors="replace")
