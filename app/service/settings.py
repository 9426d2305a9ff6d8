"""Settings of the App's receiver and worker."""

from pathlib import Path

from pydantic import Field, SecretStr

from harness.core.settings import CommaList, EnvironmentSettings


class ServiceSettings(EnvironmentSettings):
    redis_url: SecretStr | None = None
    owners: CommaList = []

    def serves(self, full_name: str) -> bool:
        return not self.owners or full_name.partition("/")[0].lower() in map(str.lower, self.owners)


class ReceiverSettings(ServiceSettings):
    webhook_secret: SecretStr = Field(min_length=1, description="Set it to the webhook secret of your GitHub App.")


class WorkerSettings(ServiceSettings):
    app_id: str = Field(min_length=1, description="Set it to the App ID from your GitHub App's settings page.")
    private_key_file: Path = Field(description="Set it to the path of your GitHub App's private key (.pem).")
    jobs: int = Field(2, ge=1, description="Give the number of rounds that a worker runs at once.")
