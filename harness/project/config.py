"""`.querywright.toml`, which overrides what is detected."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field, ValidationError

from harness.core.errors import QuerywrightError
from harness.core.records import Engine, Record
from harness.core.text import read_text

FILE_NAME = ".querywright.toml"
_MAX_BYTES = 100_000


class _Table(Record):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class LimitsTable(_Table):
    max_cost: float | None = Field(None, gt=0, allow_inf_nan=False)
    max_seconds: float | None = Field(None, gt=0, allow_inf_nan=False)
    max_steps: int | None = Field(None, gt=0)
    command_seconds: float = Field(300, gt=0, allow_inf_nan=False)
    memory_mb: int = Field(8192, gt=0)
    processes: int = Field(512, gt=0)
    disk_mb: int = Field(8192, gt=0)


class ProjectTable(_Table):
    path: str = "."
    engine: Engine | None = None
    setup: str | None = None
    test: str | None = None
    lint: str | None = None
    schema_files: list[str] | None = Field(None, alias="schema")
    migrate: str | None = None
    environment: str | None = None
    env: dict[str, str] = {}


class Config(ProjectTable):
    version: Literal[1] = 1
    stand_in_modules: bool = False
    """Let tests be collected despite a missing dependency. Such a run never counts as verification."""
    limits: LimitsTable = LimitsTable()
    project: list[ProjectTable] = []


def read_config(root: Path) -> Config:
    path = root / FILE_NAME
    if not path.exists():
        return Config()
    try:
        return Config.model_validate(tomllib.loads(read_text(path, _MAX_BYTES)))
    except tomllib.TOMLDecodeError as error:
        raise QuerywrightError(f"{FILE_NAME} is not valid TOML: {error}.") from error
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        cause = "is not a known key" if problem["type"] == "extra_forbidden" else f"is not usable ({problem['msg']})"
        raise QuerywrightError(f"{FILE_NAME}: `{key}` {cause}. The keys are listed in docs/repositories.md.") from error
