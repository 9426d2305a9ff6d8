"""What pip, uv and their kin need inside the sandbox in order to install as they would outside."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from uv import find_uv_bin

from harness.languages.python.environment import BROKEN_PLUGINS_FILE, PythonEnvironment
from harness.languages.toolchain import Interpreter, SetupPlan
from harness.project.plan import Project
from harness.workspace.sandbox import Mount

INSTALLERS = ("uv", "poetry", "pipenv", "pdm")

_PRODUCTS = ("*_version.py", "*/version.py", "*/__version__.py", "*.so", "*.egg-info/*")
# A pinned pytest stops at start-up once an unpinned package, such as anyio, ships a plug-in for a newer one.
_LIST_BROKEN_PLUGINS = """
import pytest  # Without it there are no plug-ins to speak of.
from importlib.metadata import distributions
for point in (p for d in distributions() for p in d.entry_points if p.group == "pytest11"):
    try:
        point.load()
    except Exception as error:
        if isinstance(error, (ImportError, AttributeError)) and "pytest" in str(error):
            print("broken", point.name)
"""
# uv unpacks Python's bundled pip far quicker than ensurepip. Debian's Python keeps it elsewhere, or lacks it.
_LIST_BUNDLED_WHEELS = """
import ensurepip, glob, sys, sysconfig
folder = sysconfig.get_config_var("WHEEL_PKG_DIR") or ensurepip.__path__[0] + "/_bundled"
for name in ["pip", "setuptools"] if sys.version_info < (3, 12) else ["pip"]:
    print(max(glob.glob(folder + "/" + name + "-*.whl")))
"""
_MAKE_VENV = f"""
bundled=$("$0" -Ic '{_LIST_BUNDLED_WHEELS}' 2>/dev/null) &&
  "$0" -m venv --without-pip "$VIRTUAL_ENV" &&
  UV_COMPILE_BYTECODE=0 "$1" pip install --quiet --no-config --no-index $bundled 2>/dev/null ||
  "$0" -m venv --clear "$VIRTUAL_ENV" || "$1" venv --seed --clear -p "$0" "$VIRTUAL_ENV"
"""

_NEWER_PIP = '"$1" pip install "pip>=25.1"'
# Poetry ignores pip's index, and older releases need an API that mirrors lack. If it fails, the versions that it chose
# come from the index, and must have the lock file's hashes. Not so where the lock names sources of its own.
_POETRY = r"""
poetry() {{ {poetry} "$@"; }}
poetry "$@" && exit
status=$?
[ "$1" = install ] && [ -f poetry.lock ] && ! grep -q '^\[package\.source\]' poetry.lock || exit $status
locked=$(poetry "$@" --dry-run --no-ansi |
  sed -nE 's/.* (Installing|Updating|Downgrading) ([^ :]+) \((.* -> )?([^ ]+)\)$/\2==\4/p')
[ -n "$locked" ] || exit $status
echo "Installing the locked versions from the package index instead"
for each in $locked; do
  echo "$each" $(grep -F -e "-${{each#*==}}" poetry.lock | grep -o 'sha256:[0-9a-f]*' | sed 's/^/--hash=/')
done | uv pip install --no-deps --require-hashes --requirement - && poetry "$@"
"""


def built_environment(prefix: Path, interpreter: Interpreter) -> PythonEnvironment:
    return PythonEnvironment(prefix, "built by the setup command, and cached", interpreter.program.parents[1])


def setup_plan(
    project: Project, prefix: Path, interpreter: Interpreter, programs: Path, settings: Mapping[str, str]
) -> SetupPlan:
    _write_installers(programs, project.installers)
    environment = built_environment(prefix, interpreter)
    variables = {name: value for name, value in project.env.items() if not name.startswith("UV_")}
    # CI has a recent pip, where an older Python's own may not know dependency groups.
    needs_groups = re.search(r"(?<!uv )pip install.* --group\b", project.setup or "")
    script = "\n".join([_MAKE_VENV, _NEWER_PIP if needs_groups else "", project.setup or ""])
    return SetupPlan(
        command=["bash", "-ec", script, str(interpreter.program), find_uv_bin()],
        variables=variables | _variables(settings, prefix) | environment.activation,
        mounts=[*environment.mounts[1:], *_mounts(settings)],
        afterwards=["bash", "-c", f'python -c "$0" > "$VIRTUAL_ENV/{BROKEN_PLUGINS_FILE}"', _LIST_BROKEN_PLUGINS],
        products=_PRODUCTS,
    )


def _variables(settings: Mapping[str, str], prefix: Path) -> dict[str, str]:
    """The operator's indexes and certificates, and what aims every installer at the environment."""
    variables = dict(settings)
    if index := variables.get("PIP_INDEX_URL"):
        variables.setdefault("UV_INDEX_URL", index)
    return variables | {
        "UV_PROJECT_ENVIRONMENT": str(prefix),
        "UV_PYTHON": str(prefix / "bin" / "python"),
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_LINK_MODE": "copy",
        # Tests get the environment read-only, so they could not leave bytecode in it themselves.
        "UV_COMPILE_BYTECODE": "1",
        "POETRY_VIRTUALENVS_CREATE": "false",
        "PDM_IGNORE_SAVED_PYTHON": "1",
        "PIP_NO_INPUT": "1",
        "PIP_NO_CACHE_DIR": "1",
    }


def _mounts(settings: Mapping[str, str]) -> list[Mount]:
    """uv, and the local wheels, constraints and certificates that the operator's settings name."""
    paths = {Path(find_uv_bin())}
    for name, value in settings.items():
        for word in value.split():
            if word.startswith("file:///") and "INDEX" in name:
                paths.add(Path(word.removeprefix("file://")).parent)  # An index's pages link to files beside it.
            elif word.startswith(("/", "file:///")):
                paths.add(Path(word.removeprefix("file://")))
    return [Mount(path) for path in sorted(paths) if path.exists() and len(path.parts) > 2]


def _write_installers(folder: Path, pins: Mapping[str, str]) -> None:
    """Programs for the PATH. Poetry and the like run from environments of their own, so the project's stays clean."""
    uv = find_uv_bin()
    commands = {name: [uv, "tool", "run", "--from", name + pins.get(name, ""), name] for name in INSTALLERS}
    # Poetry 2 no longer brings `poetry export` along, and the plug-in does not go with the older ones.
    if not re.search(r"(?:[=~]=|<=?)1\b|<2(?:\.0)*(?:,|$)", pins.get("poetry", "")):
        commands["poetry"][3:3] = ["--with", "poetry-plugin-export"]
    if "uv" not in pins:
        commands["uv"] = [uv]
    commands["uvx"] = [uv, "tool", "run"]
    for name, words in commands.items():
        script = _POETRY.format(poetry=shlex.join(words)) if name == "poetry" else f'exec {shlex.join(words)} "$@"'
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
