"""`.querywright.toml`, which overrides what is detected."""

import posixpath
import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError

from harness.core.errors import QuerywrightError
from harness.core.kinds import FailOn, FindingKind
from harness.core.records import Engine, Record
from harness.core.text import choices_in, decode_text, read_text
from harness.dialects.registry import dialects
from harness.project.files import Files, items
from harness.workspace.apt import PACKAGE_NAME

FILE_NAME = ".querywright.toml"
_MAX_BYTES = 100_000


def _engine_name(value: object) -> object:
    if not isinstance(value, str):
        return value
    return next((each.engine for each in dialects() if each.signs.word == value.lower()), value.lower())


def _as_variable(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


def _inside(path: str) -> str:
    if (plain := posixpath.normpath(path)).partition("/")[0] in ("", "..") or "\0" in plain:
        raise ValueError("it is not a folder of the repository")
    return plain


def fail_on_from(text: str, option: str) -> list[FailOn]:
    try:
        return Config.model_validate({"fail_on": text}).fail_on or []
    except ValidationError:
        raise QuerywrightError(f"{option} takes hazard, change and incomplete, between commas, or none.") from None


class _Table(Record):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class LimitsTable(_Table):
    max_cost: float | None = Field(None, gt=0, allow_inf_nan=False)
    max_seconds: float | None = Field(None, gt=0, allow_inf_nan=False)
    max_steps: int | None = Field(None, gt=0)
    max_rounds: int | None = Field(None, gt=0)
    command_seconds: float = Field(300, gt=0, allow_inf_nan=False)
    memory_mb: int = Field(8192, gt=0)
    processes: int = Field(512, gt=0)
    disk_mb: int = Field(8192, gt=0)
    cores: int | None = Field(None, gt=0, le=64)


class ProjectTable(_Table):
    path: Annotated[str, AfterValidator(_inside)] = "."
    engine: Annotated[Engine | None, BeforeValidator(_engine_name)] = None
    python: str | None = Field(None, pattern=r"^3\.\d+$", strict=True)
    node: str | None = Field(None, pattern=r"^\d{1,3}$")
    setup: str | None = None
    system_packages: list[Annotated[str, Field(pattern=f"^{PACKAGE_NAME}$")]] | None = None
    test: str | None = None
    lint: str | None = None
    schema_files: Annotated[list[str] | None, BeforeValidator(items)] = Field(None, alias="schema")
    migrate: str | None = None
    environment: str | None = Field(None, pattern=r"^[^\x00]*$")
    env: dict[Annotated[str, Field(pattern=r"^\w+$")], Annotated[str, BeforeValidator(_as_variable)]] = {}


class Config(ProjectTable):
    version: Literal[1] = 1
    stand_in_modules: bool = False
    """Let tests be collected despite a missing dependency. Such a run never counts as verification."""
    require_mention: bool = False
    """Let only feedback that names Querywright start a round."""
    protected: Annotated[list[str] | None, BeforeValidator(items)] = None
    """Patterns, as in .gitignore, for the paths whose change needs a person's approval."""
    fail_on: Annotated[list[FailOn] | None, BeforeValidator(choices_in)] = None
    ignore_paths: Annotated[list[str], BeforeValidator(items)] = []
    """Patterns, as in .gitignore, for the paths that a review does not hold against a change."""
    ignore_kinds: Annotated[list[FindingKind], BeforeValidator(choices_in)] = []
    review_every_pull_request: bool = False
    limits: LimitsTable = LimitsTable()
    project: list[ProjectTable] = []

    @property
    def describes_a_project(self) -> bool:
        return bool(self.model_fields_set & ProjectTable.model_fields.keys() - {"env", "environment"})

    def inherited_by(self, table: ProjectTable) -> ProjectTable:
        """The table, with the file's top-level keys as its defaults."""
        shared = self.model_fields_set & ProjectTable.model_fields.keys() - table.model_fields_set
        return table.model_copy(update={**{name: getattr(self, name) for name in shared}, "env": self.env | table.env})


def read_config(root: Path) -> Config:
    path = root / FILE_NAME
    if path.is_symlink() and not Files(root).has(FILE_NAME):
        raise QuerywrightError(f"{FILE_NAME} is a link that leads to no file of the repository. Replace it by a file.")
    if not path.exists():
        return Config()
    return _parsed(read_text(path, _MAX_BYTES))


def config_in(content: bytes) -> Config:
    return _parsed(decode_text(content, FILE_NAME, _MAX_BYTES))


def _parsed(text: str) -> Config:
    try:
        return Config.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise QuerywrightError(f"{FILE_NAME} is not valid TOML: {error}.") from error
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        cause = "is not a known key" if problem["type"] == "extra_forbidden" else f"is not usable ({problem['msg']})"
        raise QuerywrightError(
            f"{FILE_NAME}: `{key}` {cause}. Querywright's docs/reference.md lists the keys."
        ) from error
