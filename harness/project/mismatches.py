"""Where the versions on this machine differ from those that a project is tested with."""

from collections.abc import Iterator, Mapping

from harness.core.records import Engine
from harness.dialects.clickhouse.version import clickhouse_version
from harness.dialects.postgresql.version import postgres_version
from harness.project.engines import Supplied
from harness.project.plan import ENGINE_NAMES, Project
from harness.workspace.sandbox import Sandbox


def private_version(engine: Engine) -> str:
    return postgres_version() if engine == "postgresql" else clickhouse_version()


def mismatches(
    project: Project, python: str | None, supplied: Mapping[Engine, Supplied], sandbox: Sandbox
) -> Iterator[str]:
    if project.python and python and python != project.python:
        yield (
            f"The project is tested on Python {project.python}, and the checks run on {python}. "
            f"Install it (uv python install {project.python}), or activate an environment that has it."
        )
    for engine in project.engines:
        database, name = project.main_database(engine), ENGINE_NAMES[engine]
        leased = engine in supplied and supplied[engine].disposable
        have = supplied[engine].version if leased else private_version(engine)
        parts = 1 if engine == "postgresql" else 2
        wanted = (database.version or have).split(".")[:parts]
        if wanted != have.split(".")[: len(wanted)]:
            yield f"The project uses {name} {database.version} ({database.source}), and the checks run on {have}."
    if not sandbox.isolated and (project.databases or project.redis):
        yield "The sandbox is off, so an address that the code hard-codes does not lead to the run's own servers."
