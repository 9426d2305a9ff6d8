"""Settings of the ways in from GitHub. The harness has its own."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, HttpUrl, SecretStr

from harness.core.settings import CommaList, EnvironmentSettings

_NETWORK_VARIABLES = {
    "http_proxy", "https_proxy", "all_proxy", "no_proxy",
    "ssl_cert_file", "ssl_cert_dir", "requests_ca_bundle", "curl_ca_bundle", "git_ssl_cainfo", "git_ssl_capath",
}  # fmt: skip

BaseUrl = Annotated[str, AfterValidator(lambda url: str(HttpUrl(url)).rstrip("/"))]


def _server_behind(api_url: str) -> str:
    """Were the default github.com, an Enterprise token would be sent there by whoever set only the API's URL."""
    return api_url.removesuffix("/api/v3") if api_url.endswith("/api/v3") else api_url.replace("://api.", "://", 1)


class RoundSettings(EnvironmentSettings):
    api_url: BaseUrl = Field("https://api.github.com", validation_alias="GITHUB_API_URL")
    server_url: BaseUrl = Field(
        default_factory=lambda given: _server_behind(given["api_url"]), validation_alias="GITHUB_SERVER_URL"
    )
    max_cost: float | None = Field(None, gt=0, allow_inf_nan=False, description="Give dollars a round.")
    max_seconds: int | None = Field(None, gt=0, description="Give whole seconds a round.")
    max_steps: int | None = Field(None, gt=0, description="Give model calls a round.")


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


def network_environment() -> dict[str, str]:
    """The variables that a child needs in order to get through this machine's proxy."""
    return {name: value for name, value in os.environ.items() if name.lower() in _NETWORK_VARIABLES}
