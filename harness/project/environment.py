"""The Python environment that a project's commands run in."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.core.text import one_line
from harness.project.plan import Project
from harness.workspace.cache import Cache, fingerprint
from harness.workspace.checkout import Checkout
from harness.workspace.sandbox import SYSTEM_PATH, Cell, Mount, Sandbox
from harness.workspace.scratch import scratch_folder

WORKSPACE = Path("/workspace")
_SETUP_SECONDS = 1800
_DEPENDENCY_FILES = ("requirements.txt", "pyproject.toml", "setup.py", "setup.cfg")


@dataclass(frozen=True)
class Environment:
    prefix: Path

    @property
    def mounts(self) -> list[Mount]:
        interpreter = (self.prefix / "bin" / "python").resolve().parents[1]
        return [Mount(self.prefix), Mount(interpreter)]

    @property
    def variables(self) -> dict[str, str]:
        return {"PATH": f"{self.prefix}/bin:{SYSTEM_PATH}", "VIRTUAL_ENV": str(self.prefix)}


@contextmanager
def open_environment(project: Project, checkout: Checkout, sandbox: Sandbox, cache: Cache) -> Iterator[Environment]:
    if prepared := project.environment or os.environ.get("VIRTUAL_ENV"):
        yield Environment(checkout.source / prepared)
        return
    if not (setup := project.setup):
        yield Environment(Path(sys.prefix))
        return

    def build(prefix: Path) -> None:
        with scratch_folder() as folder:
            checkout.base.write_to(folder / "code")
            code = Mount(folder / "code", WORKSPACE, writable=True)
            python = Path(sys.executable).resolve()
            cell = Cell(
                scratch=folder,
                mounts=[code, Mount(prefix, writable=True), Mount(python.parents[1])],
                workdir=sandbox.inside(code) / project.path,
                env={**{k: v for k, v in os.environ.items() if k.startswith("PIP_")}, **Environment(prefix).variables},
                network=True,
            )
            script = f'"$0" -m venv "$VIRTUAL_ENV"\n{setup}'
            done = sandbox.start(["bash", "-ec", script, str(python)], cell).finish(_SETUP_SECONDS)
            if not done.ok:
                raise QuerywrightError(f"The project's setup failed: {one_line(done.output[-300:])}")

    blobs = [entry.blob for path, entry in checkout.base.files.items() if path.endswith(_DEPENDENCY_FILES)]
    with cache.entry("environment", fingerprint(sys.version, setup, *blobs), build) as prefix:
        yield Environment(prefix)
