"""A ClickHouse server, embedded or supplied, reached through clickhouse-connect over HTTP either way."""

import re
import socket
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import clickhouse_connect
import urllib3
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.binding import quote_identifier
from clickhouse_connect.driver.exceptions import Error as ClickHouseError

from harness.core.errors import QuerywrightError
from harness.core.text import one_line
from harness.dialects.address import DatabaseAddress
from harness.dialects.database import Server, scratch_name
from harness.dialects.dialect import ServerSpec
from harness.dialects.errors import SqlError
from harness.dialects.private import PrivateServer, await_ready, copy_contents
from harness.dialects.statements import Received
from harness.dialects.watchdog import repeating_after
from harness.sql.files import SqlFile
from harness.workspace.limits import ResourceLimits
from harness.workspace.sandbox import Mount, SandboxSpec, own_python_mounts
from harness.workspace.scratch import SOCKET_PARENT, pin_socket, scratch_folder, server_parent

if TYPE_CHECKING:
    from harness.dialects.clickhouse.database import ClickHouseDatabase
    from harness.dialects.clickhouse.ddl import Relocation

_URL = "http://default@localhost:8123"
_REPLAY_SECONDS = 120
_REPLY_SECONDS = 300.0
_SERVER_MESSAGE = re.compile(r"DB::\w*Exception: (.*?)(?: \(version [^)]*\)+)?\s*(?:\(for url .*)?\Z", re.DOTALL)


def error_message(error: ClickHouseError) -> str:
    """The server's own words, without the client's wrapping."""
    match = _SERVER_MESSAGE.search(str(error))
    return match[1] if match else str(error)


@dataclass(frozen=True)
class ClickHouse(Server):
    engine = "clickhouse"
    url: str = field(repr=False)

    def client(self, database: str | None = None, seconds: float = _REPLY_SECONDS) -> Client:
        """A client with a session of its own, which waits that long for each reply."""
        try:
            return clickhouse_connect.get_client(
                **self._address(), database=database, send_receive_timeout=seconds, query_retries=0
            )
        except (ClickHouseError, ValueError) as error:
            cause = error_message(error) if isinstance(error, ClickHouseError) else "the URL is not valid"
            raise QuerywrightError(f"Cannot connect to ClickHouse: {one_line(cause)}. {self._remedy()}") from error

    @contextmanager
    def scratch_database(self) -> Iterator[str]:
        """The name of a new database, which is dropped afterwards."""
        name = scratch_name()
        with closing(self.client()) as admin:
            try:
                admin.command(f"CREATE DATABASE {name}")
            except ClickHouseError as error:
                raise QuerywrightError(
                    f"Cannot create a database in ClickHouse: {one_line(error_message(error))}. {self._remedy()}"
                ) from error
            try:
                yield name
            finally:
                with suppress(ClickHouseError):
                    admin.command(f"DROP DATABASE IF EXISTS {name} SYNC")

    def database(self, name: str, relocation: "Relocation | None" = None) -> "ClickHouseDatabase":
        from harness.dialects.clickhouse.database import ClickHouseDatabase

        return ClickHouseDatabase(self, name, relocation)

    @contextmanager
    def with_schema(self, schema: Sequence[SqlFile]) -> Iterator["ClickHouseDatabase"]:
        from harness.dialects.clickhouse.schema import load_clickhouse_schema

        with self.scratch_database() as name:
            yield self.database(name, load_clickhouse_schema(self, name, schema))

    @contextmanager
    def replay(self, origin: str, history: Sequence[Received]) -> Iterator["ClickHouseDatabase"]:
        """As with a schema, the tables of every database are placed in the one."""
        from harness.dialects.clickhouse.ddl import Relocation
        from harness.dialects.clickhouse.schema import load_clickhouse_schema

        relocation = Relocation(origin)
        for each in history:
            with suppress(SqlError):
                relocation.tables |= load_clickhouse_schema(self, origin, [SqlFile("history", each.text)]).tables
        yield self.database(origin, relocation)

    def provide(self, address: DatabaseAddress) -> list[str]:
        with closing(self.client()) as admin:
            admin.command(f"CREATE DATABASE IF NOT EXISTS {quote_identifier(address.name)}")
        return []

    def may_create_databases(self) -> bool:
        with suppress(QuerywrightError, ClickHouseError), self.scratch_database():
            return True
        return False

    @contextmanager
    def deadline(self, seconds: float) -> Iterator[str]:
        """A `query_id`. The query that carries it is killed once the time is up or the block is left early.

        Unlike max_execution_time, this holds for a user who may change no setting and a query that sets its own.
        """
        query_id = str(uuid.uuid4())
        try:
            with repeating_after(seconds, lambda: self.kill(query_id)):
                yield query_id
        except ClickHouseError as error:
            if error.code is None:  # No answer from the server, so it may still be at work.
                self.kill(query_id)
            raise
        except BaseException:
            self.kill(query_id)
            raise

    def kill(self, query_id: str) -> None:
        with suppress(ClickHouseError, QuerywrightError), closing(self.client(seconds=10)) as client:
            client.command("KILL QUERY WHERE query_id = %s", parameters=[query_id])

    def _address(self) -> dict[str, Any]:
        parts = urlsplit(self.url)
        if not parts.hostname:
            raise ValueError("no host")
        return {"dsn": self.url, "secure": parts.scheme in ("https", "clickhouses")}

    def _remedy(self) -> str:
        return (
            "Check QUERYWRIGHT_CLICKHOUSE_URL (http://user:password@host:8123/database), "
            "or unset it to use the embedded server."
        )


@dataclass(frozen=True)
class PrivateClickHouse(ClickHouse, PrivateServer):
    """chdb in a sandbox of its own. It accepts any user and password."""

    @contextmanager
    def replay(self, origin: str, history: Sequence[Received]) -> Iterator["ClickHouseDatabase"]:
        for each in history:
            self.database(each.database or origin).probe(each.text, _REPLAY_SECONDS)
        yield self.database(origin)

    def ask_to_stop(self) -> None:
        self.process.family()[-1].terminate()

    def _address(self) -> dict[str, Any]:
        return {"dsn": self.url, "pool_mgr": _SocketPools(self.socket), "compress": False}

    def _remedy(self) -> str:
        return "The embedded server is running." if self.process.running else "The embedded server has stopped."


class _SocketPools(urllib3.PoolManager):
    """Connects to one Unix socket, whatever the URL's host."""

    def __init__(self, path: Path) -> None:
        class Connection(urllib3.connection.HTTPConnection):
            def _new_conn(self) -> socket.socket:
                return _connect(path)

        class Pool(urllib3.HTTPConnectionPool):
            ConnectionCls = Connection

        super().__init__()
        self.pool_classes_by_scheme = {"http": Pool}


@contextmanager
def private_clickhouse(spec: ServerSpec) -> Iterator[PrivateClickHouse]:
    with scratch_folder(server_parent()) as folder, scratch_folder(SOCKET_PARENT) as both:
        state, sockets, pinned = folder / "state", both / "server", both / "pinned" / "http"
        data, log, address = state / "data", state / "statements.jsonl", sockets / "http"
        for each in (data, sockets, pinned.parent):
            each.mkdir(parents=True)
        if spec.image:
            copy_contents(spec.image, data)
        argv = [sys.executable, "-I", "-m", "harness.dialects.clickhouse.front", str(address), str(data)]
        mounts = [*own_python_mounts(), Mount(state, writable=True), Mount(sockets, writable=True)]
        confinement = SandboxSpec(scratch=folder, mounts=mounts, env={"TZ": "UTC"}, limits=ResourceLimits())
        process = spec.sandbox.start([*argv, str(log)] if spec.log_statements else argv, confinement)
        try:
            await_ready("embedded ClickHouse", process, lambda: pin_socket(address, pinned) and _answers(pinned))
            yield PrivateClickHouse(_URL, socket=pinned, statement_log=log, data=data, process=process)
        finally:
            process.kill()


def _connect(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(path))
    except OSError:
        connection.close()
        raise
    return connection


def _answers(path: Path) -> bool:
    with suppress(OSError), _connect(path):
        return True
    return False
