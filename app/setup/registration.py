"""The App that GitHub made, and the two files that keep its secrets."""

import os
import secrets
import shlex
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from githubkit import UnauthAuthStrategy
from pydantic import Field

from app.github.api import parsed, retried, send
from app.round.settings import RoundSettings
from harness.core.errors import QuerywrightError
from harness.core.records import Record


class Registration(Record):
    id: int
    html_url: str
    pem: str = Field(repr=False)
    webhook_secret: str = Field(repr=False)

    @property
    def install_url(self) -> str:
        return f"{self.html_url}/installations/new"


@retried
async def redeem(api_url: str, code: str) -> Registration:
    path = f"/app-manifests/{quote(code, safe='')}/conversions"
    return parsed(await send(api_url, UnauthAuthStrategy(), "POST", path), Registration)


@dataclass(frozen=True)
class SecretFiles:
    key: Path
    env: Path

    @classmethod
    def prepare(cls, folder: Path) -> "SecretFiles":
        """Checks that the files can be written before the App is registered, since GitHub shows its key only once."""
        folder = folder.expanduser().absolute()
        files = cls(folder / "app.pem", folder / "querywright.env")
        if taken := [path for path in (files.key, files.env) if os.path.lexists(path)]:
            raise QuerywrightError(f"{taken[0]} exists, and is left as it is. Name another folder with --out.")
        try:
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            _write_private(files.key, "")
            files.key.unlink()
        except OSError as error:
            raise QuerywrightError(f"Cannot write to {folder} ({error.strerror}). Name another with --out.") from None
        return files

    def save(self, app: Registration, github: RoundSettings) -> None:
        settings = {
            "QUERYWRIGHT_APP_ID": str(app.id),
            "QUERYWRIGHT_PRIVATE_KEY_FILE": str(self.key),
            "QUERYWRIGHT_WEBHOOK_SECRET": app.webhook_secret,
            "GITHUB_API_URL": github.api_url,
            "GITHUB_SERVER_URL": github.server_url,
            "REDIS_PASSWORD": secrets.token_hex(24),  # For deploy/compose.yaml.
        }
        _write_private(self.key, app.pem)
        _write_private(self.env, "".join(f"{name}={shlex.quote(value)}\n" for name, value in settings.items()))


def _write_private(path: Path, text: str) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
        file.write(text)
