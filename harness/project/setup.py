"""Runs a project's setup command to fill a new environment. It is the only command with a way to the network."""

import fnmatch
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness.core.errors import QuerywrightError, ToolError
from harness.core.package_settings import PROXY_VARIABLE, PackageSecret, package_secrets, package_settings
from harness.core.secrets import Redactor
from harness.core.text import listed, squeeze, tail
from harness.project.config import FILE_NAME
from harness.project.environment import BROKEN_PLUGINS_FILE, PRODUCTS_FOLDER, WORKSPACE, Environment
from harness.project.files import Files
from harness.project.installers import installer_mounts, installer_routes, installer_variables, write_installers
from harness.project.plan import Project
from harness.project.scrubbing import scrub
from harness.workspace.files import Folder
from harness.workspace.process import Completed
from harness.workspace.proxy import Proxy, open_proxy
from harness.workspace.sandbox import Forward, Mount, Sandbox, SandboxSpec
from harness.workspace.scratch import scratch_folder
from harness.workspace.tree import Tree

_SECONDS = 1800
_SHOWN_CHARACTERS = 700
_PROXY_PORT = 3128
_PRODUCTS = ("*_version.py", "*/version.py", "*/__version__.py", "*.so", "*.egg-info/*")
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
# uv unpacks Python's bundled pip far quicker than ensurepip. Debian's Python keeps it elsewhere, or lacks it.
_MAKE_VENV = """
bundled=$("$0" -Ic 'import ensurepip; print(*ensurepip.__path__)' 2>/dev/null) &&
  "$0" -m venv --without-pip "$VIRTUAL_ENV" &&
  UV_COMPILE_BYTECODE=0 uv pip install --quiet --no-config --no-index "$bundled"/_bundled/*.whl 2>/dev/null ||
  "$0" -m venv --clear "$VIRTUAL_ENV" || uv venv --seed --clear -p "$0" "$VIRTUAL_ENV"
"""


class SetupError(QuerywrightError):
    """The setup command did not give an environment. The message holds none of the secrets that it was given."""


def run_setup(
    environment: Environment, python: Path, project: Project, tree: Tree, sandbox: Sandbox, further_hosts: Sequence[str]
) -> None:
    settings = package_settings()
    secrets = list(package_secrets(settings))
    with scratch_folder() as folder, open_proxy(installer_routes(settings, further_hosts)) as proxy:
        code, programs = Mount(folder / "code", WORKSPACE, writable=True), folder / "programs"
        _write_code(tree, code.source)
        write_installers(programs)
        forward = Forward(sandbox.port(_PROXY_PORT), proxy.socket)
        env = {name: value for name, value in project.env.items() if not _is_ours_to_set(name)}
        env |= installer_variables(settings, environment.prefix, forward.port) | environment.variables
        env["PATH"] = f"{programs}:{env['PATH']}"
        mounts = [code, Mount(programs), Mount(tree.store.folder), Mount(environment.prefix, writable=True)]
        mounts += [*environment.mounts[1:], *installer_mounts(settings)]
        spec = SandboxSpec(folder, mounts, sandbox.inside(code) / project.path, env, [forward])
        done = sandbox.start(["bash", "-ec", f"{_MAKE_VENV}\n{project.setup}", str(python)], spec).finish(_SECONDS)
        if not done.ok:
            raise SetupError(_failure(project, done, proxy, secrets))
        listing = ["bash", "-c", f'python -c "$0" > "$VIRTUAL_ENV/{BROKEN_PLUGINS_FILE}"', _LIST_BROKEN_PLUGINS]
        if (done := sandbox.start(listing, replace(spec, forwards=())).finish(_SECONDS)).killed:
            raise SetupError(_failure(project, done, proxy, secrets))
        _keep_products(code.source, tree, environment.prefix)
    try:
        scrub(environment.prefix, secrets)
    except OSError as error:
        raise SetupError(f"What the setup built cannot be searched for secrets: {error.strerror}.") from error


def _is_ours_to_set(name: str) -> bool:
    return name.startswith("UV_") or PROXY_VARIABLE.fullmatch(name) is not None


def _write_code(tree: Tree, folder: Path) -> None:
    """The copy gets a git folder, since build backends ask git for the version."""
    tree.write_to(folder)
    shutil.copytree(tree.store.folder, folder / ".git", ignore=shutil.ignore_patterns("objects"))
    (folder / ".git/objects/info").mkdir(parents=True)
    (folder / ".git/objects/info/alternates").write_text(str(tree.store.folder / "objects"))


def _keep_products(code: Path, tree: Tree, prefix: Path) -> None:
    for path in Files(code).paths:
        wanted = any(fnmatch.fnmatch(path, pattern) for pattern in _PRODUCTS) and "build/" not in path
        if wanted and path not in tree.files:
            with suppress(ToolError):  # A link, on either side.
                Folder(prefix).copy_from(Folder(code), f"{PRODUCTS_FOLDER}/{path}", path)


def _failure(project: Project, done: Completed, proxy: Proxy, secrets: Sequence[PackageSecret]) -> str:
    # The output is masked before it is cut, since half of a secret would no longer be recognised.
    redact = Redactor((text for secret in secrets for text in secret.texts), shortest=1)
    where = "" if project.path == "." else f" in {project.path}"
    origin = project.origins.get("setup", FILE_NAME)
    output = squeeze(tail(redact(done.output), _SHOWN_CHARACTERS)).rstrip(".") or "it printed nothing"
    sentences = [f"The project's setup failed{where} ({done.ending}; the command is from {origin}): {output}."]
    if proxy.refused:
        sentences.append(f"The sandbox refused {redact(_places(proxy.refused))}.")
        sentences.append("If that is a package index, add it to QUERYWRIGHT_SETUP_HOSTS.")
    if proxy.unreached:
        sentences.append(f"It could not reach {redact(_places(proxy.unreached))}.")
    return " ".join([*sentences, f"Activate an environment that has its dependencies, or set `setup` in {FILE_NAME}."])


def _places(reasons: Mapping[str, str]) -> str:
    return listed([f"{place} ({reason})" for place, reason in dict(reasons).items()], 3)
