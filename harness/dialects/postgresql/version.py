"""Which PostgreSQL is installed, which can be told without its client's slow imports."""

import functools
import re
import shutil
import subprocess
from pathlib import Path

from harness.core.errors import QuerywrightError


@functools.cache
def postgres_programs() -> Path:
    """The folder of the newest installed server. Debian keeps it off the PATH."""
    installed = sorted(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parents[1].name), reverse=True
    )
    if initdb := next(iter(installed), None) or shutil.which("initdb"):
        return Path(initdb).resolve().parent
    raise QuerywrightError("PostgreSQL is not installed. Run deploy/install.sh, or install the postgresql package.")


@functools.cache
def postgres_version() -> str:
    """The private server's version, such as 15.18."""
    printed = subprocess.check_output([postgres_programs() / "postgres", "--version"], text=True)
    return str(re.findall(r"\d+(?:\.\d+)*", printed)[0])
