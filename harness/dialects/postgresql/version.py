"""Which PostgreSQL this machine has, which can be told without its client's slow imports."""

import functools
import re
import shutil
import subprocess
from pathlib import Path

from harness.core.errors import QuerywrightError


@functools.cache
def installed_programs() -> tuple[Path, ...]:
    """The folder of each installed server, the newest first. Debian keeps them off the PATH."""
    found = sorted(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parents[1].name), reverse=True
    )
    return tuple(Path(initdb).resolve().parent for initdb in found or filter(None, [shutil.which("initdb")]))


def postgres_programs() -> Path:
    if not (installed := installed_programs()):
        raise QuerywrightError("Not installed, so the version that a project needs comes from conda-forge.")
    return installed[0]


def postgres_version() -> str:
    return version_of(postgres_programs())


@functools.cache
def version_of(programs: Path) -> str:
    """Such as 15.18."""
    printed = subprocess.check_output([programs / "postgres", "--version"], text=True)
    return str(re.findall(r"\d+(?:\.\d+)*", printed)[0])


def has_extension(programs: Path, name: str) -> bool:
    """Looks where Debian, and where other builds, keep them."""
    root = programs.parent
    folders = [Path("/usr/share/postgresql", root.name), root / "share", root / "share/postgresql"]
    return any((folder / "extension" / f"{name}.control").exists() for folder in folders)
