"""Where a project's tests look for a database."""

from urllib.parse import quote

from harness.core.records import Engine, Record
from harness.dialects.installation import Collation, ServerNeeds


class DatabaseAddress(Record):
    """A database as the project's tests expect to find it. Those of one engine share a server."""

    engine: Engine
    host: str = "localhost"
    port: int
    user: str
    password: str
    name: str
    scheme: str
    """How the project's URLs start, such as `postgresql+asyncpg`."""
    version: str | None = None
    """The version that the project is tested with, if it names one."""
    extensions: list[str] = []
    collation: Collation | None = None
    source: str = "the default"
    """Where it was found."""
    is_provided: bool = True
    """False where no server can be provided, so that at most a supplied one answers probes."""

    @property
    def needs(self) -> ServerNeeds:
        return ServerNeeds(self.version, frozenset(self.extensions), self.collation)

    @property
    def url(self) -> str:
        login = quote(self.user, safe="") + (f":{quote(self.password, safe='')}" if self.password else "")
        return f"{self.scheme}://{login}@{self.host}:{self.port}/{quote(self.name, safe='')}"

    @property
    def address(self) -> str:
        """The address to show in messages. It leaves out the password."""
        return f"{self.user}@{self.host}:{self.port}/{self.name}"
