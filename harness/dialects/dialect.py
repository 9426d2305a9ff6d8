"""What can be said of a kind of database before any server runs, and how to get a server."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from harness.core.engines import Engine
from harness.core.settings import Settings
from harness.dialects.address import DatabaseAddress
from harness.dialects.database import Database, Server
from harness.dialects.private import PrivateServer
from harness.dialects.statements import Received
from harness.dialects.supplied import SuppliedServer
from harness.sql.files import SqlFile
from harness.workspace.cache import Cache
from harness.workspace.sandbox import Sandbox


@dataclass(frozen=True)
class ServerSpec:
    """The private server that is wanted."""

    sandbox: Sandbox
    cache: Cache
    image: Path | None = None
    """Saved data to start from. Without it the server has no tables."""
    shelf: Path | None = None
    """A folder that servers share, so that each copies only the files that the one before it wrote."""
    log_statements: bool = False


@dataclass(frozen=True)
class UsageSigns:
    """How a repository shows that it uses the database."""

    word: str
    """What stands for it in the names of actions, folders and settings, in lower case."""
    drivers: re.Pattern[str]
    """Matches code or a list of packages that uses it."""
    driver_words: tuple[str, ...]
    """Each match of `drivers` holds one of these, and plain words are far quicker to look for."""
    url: re.Pattern[str]
    image: re.Pattern[str]
    """Matches the name of a container image, without its tag."""
    variable: re.Pattern[str]
    """Matches the name of a variable that is about this database and no other."""
    sql: re.Pattern[str] | None = None
    """Matches a schema that no other database would accept."""
    query: re.Pattern[str] | None = None
    """Matches a query that is most likely meant for it, where a project has several databases."""
    client_call: re.Pattern[str] | None = None
    """Matches the name of a Python call, or a Django engine, whose arguments are its address."""


class Dialect(ABC):
    """Importing a dialect must not import its database's client, which is slow to load."""

    engine: ClassVar[Engine]
    title: ClassVar[str]
    """The name in messages."""
    default_address: ClassVar[DatabaseAddress]
    signs: ClassVar[UsageSigns]
    url_setting: ClassVar[str]
    """The field of `Settings` that names a supplied server, and the placeholder for its URL in .querywright.toml."""
    version_parts: ClassVar[int]
    """How many numbers of a version name a major release."""
    experiments: ClassVar[frozenset[Literal["compare", "rehearse", "race", "work"]]]
    """The evidence engines that it has."""
    copies_databases: ClassVar[bool]
    """Whether a server can copy a database with its rows. If not, a disposable database needs a server of its own."""
    enforces_keys: ClassVar[bool]
    in_skips_nulls: ClassVar[bool]
    """Whether IN leaves NULL out of a subquery's rows, so that one NULL cannot spoil a NOT IN."""
    row_identity: ClassVar[str | None]
    """SQL that tells the rows of the table `{table}` apart, if it has hidden columns for that."""
    aggregate_once: ClassVar[str]
    """SQL for `{function}` of `{value}` that takes each `{row}` once, and is `{written}` if none repeats."""
    own_verbs: ClassVar[tuple[str, ...]]
    """The first words of its statements that can write rows, besides INSERT, UPDATE and DELETE."""
    clock_readings: ClassVar[Mapping[str, str]]
    """For each function that reads the clock, the constant that stands for it at a `{moment}` or on a `{day}`."""
    interval_parameter: ClassVar[str] = "INTERVAL {}"
    """How the server takes `INTERVAL %s`."""
    is_optional: ClassVar[bool] = False
    """Whether Querywright can be installed without its private server."""
    django_vendor: ClassVar[str | None] = None
    """Django's name for it, if Django's migrations are run on it."""
    empty_database: ClassVar[str] = ""
    """A shell command to go before tests that build their own tables."""
    action_options: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """For each variable of its container, the options that stand for it in actions that start a server."""
    native_drivers: ClassVar[frozenset[str]] = frozenset()
    """Packages that need its native protocol, where the private server speaks only HTTP."""

    @property
    def url_variable(self) -> str:
        return f"QUERYWRIGHT_{self.url_setting.upper()}"

    def supplied_url(self, settings: Settings) -> str | None:
        url = getattr(settings, self.url_setting)
        return url.get_secret_value() if url else None

    @abstractmethod
    def version(self) -> str:
        """The private server's version. Raises `QuerywrightError` if it is not installed."""

    @abstractmethod
    def start(self, spec: ServerSpec) -> AbstractContextManager[PrivateServer]:
        """The one way in which a private server starts."""

    @abstractmethod
    def server_at(self, url: str) -> Server: ...

    @abstractmethod
    def supplied(self, url: str, source: str, *, disposable: bool) -> SuppliedServer:
        """Connect, and find out what the URL's role may do."""

    @contextmanager
    def open_server(self, settings: Settings) -> Iterator[Server]:
        """The server that the settings name, or else a private one."""
        if url := self.supplied_url(settings):
            yield self.server_at(url)
            return
        with self.start(ServerSpec(Sandbox.if_available(settings), Cache(settings.cache_folder))) as server:
            yield server

    @contextmanager
    def open_database(self, settings: Settings, schema: Sequence[SqlFile]) -> Iterator[Database]:
        """A scratch database with the schema, on the server that `open_server` gives."""
        with ExitStack() as stack:
            yield stack.enter_context(stack.enter_context(self.open_server(settings)).with_schema(schema))

    def lineage(self, name: str, history: Sequence[Received]) -> tuple[str, Sequence[Received]]:
        """The database that this one descends from, and those of a server's statements that made it what it is."""
        return name, history

    @abstractmethod
    def in_container(self, image: str, tag: str, variable: Callable[..., str]) -> DatabaseAddress:
        """The address inside a container. `variable` gives the first of some variables that the container sets."""

    def databases_created(self, commands: str) -> list[str]:
        """The names of the databases that CI's shell commands create for the tests."""
        return []

    def extension_commands(self, code: Iterable[str]) -> list[str]:
        """Shell commands that create the extensions which that code, such as a test's fixture, creates."""
        return []

    def client_url(self, address: DatabaseAddress) -> str:
        """The address as our own client takes it, whichever driver the project's URLs name."""
        return address.model_copy(update={"scheme": self.default_address.scheme}).url

    @abstractmethod
    def test_variables(self, address: DatabaseAddress) -> dict[str, str]:
        """The environment variables that lead a project's commands to the database."""

    def programs(self) -> Path | None:
        """A folder of client programs for the PATH of a project's commands."""
        return None
