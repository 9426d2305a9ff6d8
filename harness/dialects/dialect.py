"""What can be said of a kind of database before any server runs, and how to get a server."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from harness.core.engines import Engine
from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.core.sizes import TableSize
from harness.dialects.address import DatabaseAddress
from harness.dialects.database import Database, Server
from harness.dialects.installation import ServerInstallation, ServerNeeds
from harness.dialects.private import PrivateServer
from harness.dialects.statements import Received
from harness.dialects.supplied import SuppliedServer
from harness.sql.files import Omission, SqlFile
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
    installation: ServerInstallation | None = None
    """What `Dialect.install` gave. Without it, this machine's own server starts."""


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
    packages: frozenset[str] = frozenset()
    """Drivers whose names are too common a word to be looked for in code, and so count only as a dependency."""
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
    experiments: ClassVar[frozenset[Literal["compare", "rehearse", "race", "replay", "work"]]]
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
    fetches_servers: ClassVar[bool] = False
    """Whether `install` can get other versions than this machine's."""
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
        """The version of this machine's own server. Raises `QuerywrightError` if it has none."""

    def needs_of(self, schema: Iterable[str]) -> ServerNeeds:
        """What the texts of a schema, or of its migrations in any language, say about their server."""
        return ServerNeeds()

    def install(
        self, needs: ServerNeeds, settings: Settings, progress: Callable[[str], None]
    ) -> AbstractContextManager[ServerInstallation]:
        """The nearest to those needs that can be had. Raises `QuerywrightError` if there is no server at all."""
        return nullcontext(ServerInstallation(self.version()))

    @abstractmethod
    def start(self, spec: ServerSpec) -> AbstractContextManager[PrivateServer]:
        """The one way in which a private server starts."""

    @abstractmethod
    def server_at(self, url: str) -> Server: ...

    @abstractmethod
    def table_sizes(self, url: str) -> dict[str, TableSize]:
        """From the catalog of any server, which is only read."""

    @abstractmethod
    def supplied(self, url: str, source: str, *, disposable: bool) -> SuppliedServer:
        """Connect, and find out what the URL's role may do."""

    @contextmanager
    def open_server(self, settings: Settings, installation: ServerInstallation | None = None) -> Iterator[Server]:
        """The server that the settings name, or else a private one."""
        if url := self.supplied_url(settings):
            yield self.server_at(url)
            return
        sandbox, cache = Sandbox.if_available(settings), Cache(settings.cache_folder)
        with self.start(ServerSpec(sandbox, cache, installation=installation)) as server:
            yield server

    @contextmanager
    def open_database(
        self,
        settings: Settings,
        schema: Sequence[SqlFile],
        asked: ServerNeeds = ServerNeeds(),  # noqa: B008 (it is frozen)
        progress: Callable[[str], None] = lambda _: None,
        later: Sequence[SqlFile] = (),
    ) -> Iterator[Database]:
        """A scratch database with the schema, on the server that the settings name or that the schema needs.

        `later` are files that will run on it. A version or collation that is `asked` for admits no substitute.
        """
        is_supplied, is_strict = bool(self.supplied_url(settings)), asked != ServerNeeds()
        if is_strict and (is_supplied or not self.fetches_servers):
            one = f"{self.url_variable} names the server" if is_supplied else f"There is one embedded {self.title}"
            raise QuerywrightError(f"{one}, so no version or collation can be chosen.")
        with ExitStack() as stack:
            needs = asked | self.needs_of(file.text for file in (*schema, *later))
            found = None if is_supplied else stack.enter_context(self.install(needs, settings, progress))
            gaps = found.gaps if found else ()
            if gaps and is_strict:
                raise QuerywrightError(" ".join(gaps))
            for gap in gaps:
                progress(gap)
            noted = [SqlFile("the server", "", omission=Omission(gap)) for gap in gaps]
            server = stack.enter_context(self.open_server(settings, found))
            yield stack.enter_context(server.with_schema([*noted, *schema]))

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
