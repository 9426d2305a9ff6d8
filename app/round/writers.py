"""Who has write access, asked of GitHub once a round."""

from dataclasses import dataclass, field

from app.github.client import RepositoryClient
from app.github.models import Account


@dataclass
class Writers:
    client: RepositoryClient
    _known: dict[str, bool] = field(default_factory=dict)

    async def include(self, account: Account | None) -> bool:
        if account is None or account.is_bot:
            return False
        if account.login not in self._known:
            self._known[account.login] = await self.client.may_write(account.login)
        return self._known[account.login]
