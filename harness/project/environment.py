"""The Python environment that a project's commands run in: one that the user prepared, or one built and cached."""

import fnmatch
import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from harness.core.errors import QuerywrightError
from harness.core.text import one_line
from harness.project.dependencies import is_dependency_file, runtime_dependencies
from harness.project.files import Files
from harness.project.installers import installer_mounts, installer_variables, write_installers
from harness.project.plan import Project
from harness.project.pythons import installed_pythons, nearest_python
from harness.workspace.cache import Cache, fingerprint
from harness.workspace.checkout import Checkout
from harness.workspace.sandbox import SYSTEM_PATH, Cell, Mount, Sandbox
from harness.workspace.scratch import is_plain_file, scratch_folder
from harness.workspace.tree import Tree

WORKSPACE = Path("/workspace")
_SETUP_SECONDS = 1800
_SITE_PACKAGES = "lib/python*/site-packages"
_PRODUCTS_FOLDER = "querywright-products"
_PRODUCTS = ("*_version.py", "*/version.py", "*/__version__.py", "*.so", "*.egg-info/*")
_BROKEN_PLUGINS_FILE = "querywright-broken-plugins"
# A pinned pytest stops at start-up once an unpinned package, such as anyio, ships a plug-in for a newer one.
_LIST_BROKEN_PLUGINS = """
from importlib.metadata import distributions
for point in (p for d in distributions() for p in d.entry_points if p.group == "pytest11"):
    try:
        point.load()
    except Exception as error:
        if isinstance(error, (ImportError, AttributeError)) and "pytest" in str(error):
            print("broken", point.name)
"""
# Libraries in Querywright's own environment bring these, and loading them makes pytest three times slower to start.
_OWN_LIBRARIES_PLUGINS = ("anyio", "hypothesispytest", "platformdirs", "respx")
# uv unpacks Python's bundled pip far quicker than ensurepip. Debian's Python keeps it elsewhere, or lacks it.
_MAKE_VENV = """
bundled=$("$0" -Ic 'import ensurepip; print(*ensurepip.__path__)' 2>/dev/null) &&
  "$0" -m venv --without-pip "$VIRTUAL_ENV" &&
  UV_COMPILE_BYTECODE=0 uv pip install --quiet --no-config --no-index "$bundled"/_bundled/*.whl 2>/dev/null ||
  "$0" -m venv --clear "$VIRTUAL_ENV" || uv venv --seed --clear -p "$0" "$VIRTUAL_ENV"
"""
_BARE_SETUP = "pip install pytest 'psycopg[binary]' clickhouse-connect"


class SetupError(QuerywrightError):
    """The setup command did not give an environment."""


@dataclass(frozen=True)
class Environment:
    prefix: Path
    interpreter: Path
    """The installation that a virtual environment's Python belongs to."""
    origin: str
    foreign_plugins: tuple[str, ...] = ()
    """pytest plug-ins that are installed here although the project never asked for them."""

    @classmethod
    def own(cls, reason: str) -> "Environment":
        lent = cls.at(Path(sys.prefix), f"Querywright's own, since {reason}")
        return replace(lent, foreign_plugins=_OWN_LIBRARIES_PLUGINS)

    @classmethod
    def at(cls, prefix: Path, origin: str) -> "Environment":
        return cls(prefix, (prefix / "bin" / "python").resolve().parents[1], origin)

    @property
    def mounts(self) -> list[Mount]:
        # uv reaches an installation through a link named after its minor version.
        links = [link for link in self.interpreter.parent.glob("cpython-*") if link.resolve() == self.interpreter]
        return [Mount(folder) for folder in dict.fromkeys([self.prefix, self.interpreter, *links])]

    @property
    def variables(self) -> dict[str, str]:
        variables = {"PATH": f"{self.prefix}/bin:{SYSTEM_PATH}", "VIRTUAL_ENV": str(self.prefix)}
        if "hostedtoolcache" in self.interpreter.parts:
            variables["LD_LIBRARY_PATH"] = str(self.interpreter / "lib")
        return variables

    @property
    def python(self) -> str | None:
        """Its minor version, such as 3.12."""
        return next((path.parent.name.removeprefix("python") for path in self.prefix.glob(_SITE_PACKAGES)), None)

    @property
    def products(self) -> Path:
        """Files that the setup wrote among the code and that the code needs, such as a generated _version.py."""
        return self.prefix / _PRODUCTS_FOLDER

    @property
    def broken_plugins(self) -> list[str]:
        """pytest plug-ins that came with the setup and cannot load under its pytest."""
        file = self.prefix / _BROKEN_PLUGINS_FILE
        return re.findall(r"(?m)^broken ([\w.-]+)$", file.read_text(errors="replace")) if is_plain_file(file) else []

    def packages(self) -> dict[str, str]:
        """Each one's version, by name."""
        found = (path.stem.partition("-") for path in self.prefix.glob(f"{_SITE_PACKAGES}/*.*-info"))
        return {canonicalize_name(name): version for name, _, version in found}

    def editable_roots(self, source: Path) -> list[str]:
        """The repository's folders that editable installs import from. Each bench puts its own copy of them first."""
        inside = re.compile(rf"""(?:^|['"])(?:{re.escape(str(source))}|{WORKSPACE})/([^'"\n]+)""", re.MULTILINE)
        roots = []
        for pattern in ("*.pth", "__editable__*finder.py"):
            for file in filter(is_plain_file, sorted(self.prefix.glob(f"{_SITE_PACKAGES}/{pattern}"))):
                text = file.read_text(errors="replace").partition("NAMESPACES")[0]
                # A .pth file names a root, and a finder names the packages in one.
                roots += [path if file.suffix == ".pth" else str(Path(path).parent) for path in inside.findall(text)]
        return list(dict.fromkeys(roots))


def prepared_environment(project: Project, source: Path, tree: Tree) -> Environment | None:
    """The environment that the user made for this project, if there is one."""
    if project.environment:
        prefix = (source / Path(project.environment).expanduser()).resolve()
        if not (prefix / "bin" / "python").exists():
            raise QuerywrightError(f"{prefix} is not a Python environment. Correct `environment` in .querywright.toml.")
        return Environment.at(prefix, "named in .querywright.toml")
    active = _named_by("VIRTUAL_ENV")
    if active and active.prefix != Path(sys.prefix).resolve():
        return active
    for name in (".venv", "venv"):
        folder = (Path(project.path) / name).as_posix()
        committed = any(path == folder or path.startswith(folder + "/") for path in tree.files)
        if (source / folder / "bin" / "python").exists() and not committed:
            return Environment.at(source / folder, f"the project's {name}")
    # These may be active for other reasons, such as running Querywright itself.
    needed = runtime_dependencies(Files(source / project.path))
    if active and needed <= active.packages().keys() and (needed or not project.setup):
        return active
    others = filter(None, map(_named_by, ("CONDA_PREFIX", "pythonLocation")))
    return next((other for other in others if needed and needed <= other.packages().keys()), None)


def environment_key(project: Project, tree: Tree) -> str:
    """Equal for two trees exactly when they get the same packages."""
    named = set(re.findall(r"[\w./-]+", project.setup or ""))
    paths = (path for path in tree.files if is_dependency_file(path) or path.removeprefix(f"{project.path}/") in named)
    blobs = [f"{path} {tree.files[path].blob}" for path in paths]
    return fingerprint(str(_interpreter(project)), project.path, project.setup or "", *blobs)


@contextmanager
def open_environment(
    project: Project, checkout: Checkout, sandbox: Sandbox, cache: Cache, progress: Callable[[str], None]
) -> Iterator[Environment]:
    if prepared := prepared_environment(project, checkout.source, checkout.base):
        yield prepared
        return
    if not project.setup:
        if "pytest" not in (project.test or "") or importlib.util.find_spec("pytest"):
            yield Environment.own("the project declares no dependencies")
            return
        project = project.model_copy(update={"setup": _BARE_SETUP})

    def environment(prefix: Path) -> Environment:
        return Environment(prefix, _interpreter(project).parents[1], "built by the setup command, and cached")

    def build(prefix: Path) -> None:
        progress(f"Installing the dependencies on Python {nearest_python(project.python)}")
        _build(environment(prefix), project, checkout.base, sandbox)

    with cache.entry("environment", environment_key(project, checkout.base), build) as prefix:
        yield environment(prefix)


def _named_by(variable: str) -> Environment | None:
    prefix = Path(os.environ.get(variable) or "/nonexistent").resolve()
    return Environment.at(prefix, f"active ({variable})") if (prefix / "bin" / "python").exists() else None


def _interpreter(project: Project) -> Path:
    return installed_pythons()[nearest_python(project.python)]


def _build(environment: Environment, project: Project, tree: Tree, sandbox: Sandbox) -> None:
    with scratch_folder() as folder:
        code, programs = Mount(folder / "code", WORKSPACE, writable=True), folder / "programs"
        tree.write_to(code.source)
        write_installers(programs)
        # Build backends ask git for the version.
        shutil.copytree(tree.store.folder, code.source / ".git", ignore=shutil.ignore_patterns("objects"))
        (code.source / ".git/objects/info").mkdir(parents=True)
        (code.source / ".git/objects/info/alternates").write_text(str(tree.store.folder / "objects"))
        settings = installer_variables(environment.prefix)
        env = {name: value for name, value in project.env.items() if not name.startswith("UV_")}
        env |= {**settings, **environment.variables, "PATH": f"{programs}:{environment.variables['PATH']}"}
        mounts = [code, Mount(programs), Mount(tree.store.folder), Mount(environment.prefix, writable=True)]
        mounts += [*environment.mounts[1:], *installer_mounts(settings)]
        cell = Cell(folder, mounts, sandbox.inside(code) / project.path, env, network=True)
        script = f"{_MAKE_VENV}\n{project.setup}"
        done = sandbox.start(["bash", "-ec", script, str(_interpreter(project))], cell).finish(_SETUP_SECONDS)
        if not done.ok:
            raise SetupError(
                f"The project's setup failed ({done.ending}): {one_line(done.output[-500:], 500)} "
                "Activate an environment that has its dependencies, or set `setup` in .querywright.toml."
            )
        listing = f'python -c "$0" > "$VIRTUAL_ENV/{_BROKEN_PLUGINS_FILE}"'
        sandbox.start(["bash", "-c", listing, _LIST_BROKEN_PLUGINS], cell).finish(_SETUP_SECONDS)
        _keep_products(code.source, tree, environment.products)


def _keep_products(code: Path, tree: Tree, store: Path) -> None:
    for path in Files(code).paths:
        wanted = any(fnmatch.fnmatch(path, pattern) for pattern in _PRODUCTS) and "build/" not in path
        if wanted and path not in tree.files and is_plain_file(code / path):
            if not (store / path).resolve().is_relative_to(store.parent.resolve()):
                continue
            (store / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(code / path, store / path)
