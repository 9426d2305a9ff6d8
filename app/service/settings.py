"""Settings of the App's receiver and worker."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field, SecretStr

from harness.core.settings import CommaList, EnvironmentSettings

ANYONE = "*"


def belongs_to(full_name: str, owners: Sequence[str]) -> bool:
    return ANYONE in owners or full_name.partition("/")[0].lower() in map(str.lower, owners)


class ServiceSettings(EnvironmentSettings):
    redis_url: SecretStr | None = None
    owners: CommaList = []
    """The accounts whose repositories are served. By default the App's owner, which a worker asks GitHub for."""


class ReceiverSettings(ServiceSettings):
    webhook_secret: SecretStr = Field(min_length=1, description="Set it to the webhook secret of your GitHub App.")


class WorkerSettings(ServiceSettings):
    app_id: str = Field(min_length=1, description="Set it to the App ID from your GitHub App's settings page.")
    private_key_file: Path = Field(description="Set it to the path of your GitHub App's private key (.pem).")
    jobs: int = Field(2, ge=1, description="Give the number of rounds that a worker runs at once.")
    max_daily_cost: float = Field(25, ge=0, le=10**9, description="Give dollars a repository and day.")
    keep_days: int = Field(30, ge=1, le=36_500, description="Give the whole days for which runs and caches are kept.")
