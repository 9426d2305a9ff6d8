"""Who has write access, asked of GitHub once a round."""

from dataclasses import dataclass, field

from app.github.client import RepositoryClient
from app.github.models import GitHubAccount


@dataclass
class WriteAccess:
    client: RepositoryClient
    _known: dict[str, bool] = field(default_factory=dict)

    async def is_granted_to(self, account: GitHubAccount | None) -> bool:
        if account is None or account.is_bot:
            return False
        if account.login not in self._known:
            self._known[account.login] = await self.client.may_write(account.login)
        return self._known[account.login]
