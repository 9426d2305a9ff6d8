"""Settings from the environment."""

import os
from pathlib import Path
from typing import Annotated, Literal, Self

import platformdirs
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from harness.core.errors import QuerywrightError

PREFIX = "QUERYWRIGHT_"


def _split_commas(value: object) -> object:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


CommaList = Annotated[list[str], NoDecode, BeforeValidator(_split_commas)]
# It is published inside Markdown links, so it may hold no login, query or bracket.
_FolderUrl = Annotated[
    str,
    Field(pattern=r"^https?://[\w.:-]+(/[\w.~%+@/-]*)?$", max_length=300),
    AfterValidator(lambda url: url.rstrip("/")),
]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
StatedPrice = Annotated[
    Annotated[tuple[Dollars, ...], Field(min_length=2, max_length=4)] | None, NoDecode, BeforeValidator(_split_commas)
]


class EnvironmentSettings(BaseSettings):
    """A group of settings whose mistakes come out as one line that names the variable."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, populate_by_name=True, str_strip_whitespace=True, extra="ignore"
    )

    @classmethod
    def load(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            variable = name if name.isupper() else PREFIX + name.upper()
            field = next((f for key, f in cls.model_fields.items() if name in (key, f.validation_alias)), None)
            remedy = f" {field.description}" if field and field.description else ""
            cause = "is not set" if variable not in os.environ else f"is not usable ({problem['msg']})"
            raise QuerywrightError(f"{variable} {cause}.{remedy}") from None


class ReportSettings(EnvironmentSettings):
    docs_url: _FolderUrl | None = Field(None, description="Give the web address of Querywright's docs folder.")


class Settings(ReportSettings):
    api_key: SecretStr | None = Field(None, validation_alias="OPENAI_API_KEY")
    base_url: str | None = Field(None, validation_alias="OPENAI_BASE_URL")
    model: str | None = None
    fallback_models: CommaList = []
    api: Literal["responses", "chat"] | None = None
    price: StatedPrice = Field(
        None, description="Give dollars a million tokens as input,output[,cached[,cache write]], such as 1.25,10,0.125."
    )
    context_window: int = Field(128_000, ge=4_000, description="Give the model's window in tokens.")

    postgres_url: SecretStr | None = None
    clickhouse_url: SecretStr | None = None
    disposable: bool = False
    unconfined_servers: bool = False

    sandbox: Literal["on", "off"] = "on"
    state_dir: Path = Field(default_factory=lambda: platformdirs.user_state_path("querywright"))
    cache_dir: Path | None = None
    cache_scope: str = ""
    """Runs with different scopes share nothing that a repository's code built. The App gives the repository's id."""
    environments: CommaList = []
    """Python environments outside the repository that its `environment` key may name."""
    setup_hosts: CommaList = []
    """Further hosts that the setup command may reach, each with a port unless it serves the web's usual ones."""
    conda_channel: SecretStr = SecretStr("conda-forge")
    """Where missing servers and interpreters come from. A mirror's URL may hold a login."""

    @property
    def cache_folder(self) -> Path:
        return (self.cache_dir or self.state_dir / "cache").expanduser().absolute()
