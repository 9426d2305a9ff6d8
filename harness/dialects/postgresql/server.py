"""A PostgreSQL server, private or supplied, on which the harness may make databases of its own."""

import csv
import functools
import re
import secrets
import signal
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import psutil
import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

from harness.core.errors import QuerywrightError
from harness.core.text import one_line
from harness.dialects.address import DatabaseAddress
from harness.dialects.database import Server, scratch_name
from harness.dialects.dialect import ServerSpec
from harness.dialects.installation import Collation, ServerInstallation
from harness.dialects.postgresql.version import postgres_programs, postgres_version
from harness.dialects.private import START_SECONDS, PrivateServer, await_ready, copy_contents, data_from
from harness.dialects.statements import Received, log_position, without_following
from harness.sql.files import SqlFile
from harness.workspace.cache import fingerprint
from harness.workspace.process import Process
from harness.workspace.sandbox import SYSTEM_PATH, Mount, Sandbox, SandboxSpec
from harness.workspace.scratch import SOCKET_PARENT, is_plain_file, pin_socket, scratch_folder, server_parent

if TYPE_CHECKING:
    from harness.dialects.postgresql.database import PostgresDatabase

SUPERUSER = "postgres"
_FLUSH_SECONDS = 60
_LOCALES = "locales"
"""The folder, among a server's data, of the locales that its databases sort by. So every saved copy has them."""

_SETTINGS = {
    "listen_addresses": "",
    "fsync": "off",
    "synchronous_commit": "off",
    "full_page_writes": "off",
    "wal_recycle": "off",
    "wal_init_zero": "off",
    "autovacuum": "off",
    "jit": "off",
    "max_connections": "200",
    "max_locks_per_transaction": "256",
    "shared_buffers": "64MB",
    "timezone": "UTC",
    "log_timezone": "UTC",
}
# csvlog rather than jsonlog, which needs PostgreSQL 15.
_LOG_SETTINGS = {
    "logging_collector": "on",
    "log_destination": "csvlog",
    "log_filename": "statements",
    "log_rotation_age": "0",
    "log_rotation_size": "0",
    "log_statement": "all",
}
_TIME, _DATABASE, _SESSION, _MESSAGE, _DETAIL = 0, 2, 5, 13, 14
_STATEMENT = re.compile(r"(?:statement|execute (?!fetch )[^:]*): (.*)", re.DOTALL)
_BIND_VALUE = re.compile(r"\$(\d+) = (NULL|'(?:[^']|'')*')")


@dataclass(frozen=True)
class Postgres(Server):
    engine = "postgresql"
    conninfo: str
    _connect_seconds: ClassVar[int] = 10

    def connect(self, database: str | None = None) -> psycopg.Connection:
        """A connection in autocommit mode."""
        try:
            return psycopg.connect(
                self.conninfo, dbname=database, autocommit=True, connect_timeout=self._connect_seconds
            )
        except (psycopg.OperationalError, psycopg.ProgrammingError) as error:
            raise QuerywrightError(
                f"Cannot connect to PostgreSQL: {one_line(str(error))}. Check QUERYWRIGHT_POSTGRES_URL, "
                "or unset it to use a private server."
            ) from error

    @contextmanager
    def scratch_database(self, template: str = "template0") -> Iterator[str]:
        """The name of a new database, which is dropped afterwards. Nobody may be connected to the template."""
        name = scratch_name()
        with self.connect() as admin:
            create = sql.SQL("CREATE DATABASE {} TEMPLATE {}").format(sql.Identifier(name), sql.Identifier(template))
            try:
                admin.execute(create + self._copy_strategy(admin))
            except psycopg.errors.InsufficientPrivilege as error:
                raise QuerywrightError(
                    "The role in QUERYWRIGHT_POSTGRES_URL cannot create databases. Grant it CREATEDB, "
                    "or unset the variable to use a private server."
                ) from error
        try:
            yield name
        finally:
            with self.connect() as admin:
                admin.execute(sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(sql.Identifier(name)))

    def database(self, name: str) -> "PostgresDatabase":
        from harness.dialects.postgresql.database import PostgresDatabase

        return PostgresDatabase(self, name)

    @contextmanager
    def with_schema(self, schema: Sequence[SqlFile]) -> Iterator["PostgresDatabase"]:
        with self.scratch_database() as name:
            (database := self.database(name)).load(schema)
            yield database

    @contextmanager
    def replay(self, origin: str, history: Sequence[Received]) -> Iterator["PostgresDatabase"]:
        from harness.dialects.postgresql.history import replayed

        with replayed(self, origin, history) as name:
            yield self.database(name)

    def provide(self, address: DatabaseAddress) -> list[str]:
        role, name = sql.Identifier(address.user), sql.Identifier(address.name)
        with self.connect() as admin:
            if not admin.execute("SELECT FROM pg_roles WHERE rolname = %s", [address.user]).rowcount:
                # As in the official image, whose POSTGRES_USER is a superuser.
                admin.execute(sql.SQL("CREATE ROLE {} LOGIN SUPERUSER CREATEDB CREATEROLE").format(role))
            if not admin.execute("SELECT FROM pg_database WHERE datname = %s", [address.name]).rowcount:
                admin.execute(sql.SQL("CREATE DATABASE {} OWNER {}").format(name, role))
        with self.connect(address.name) as connection:
            return list(_provide_extensions(connection, address.extensions))

    def terminate(self, pid: int) -> None:
        """End one of our own sessions. Unlike a cancellation, no block of code can catch this."""
        with suppress(QuerywrightError, psycopg.Error), self.connect() as admin:
            admin.execute("SELECT pg_terminate_backend(%s)", [pid])

    def _copy_strategy(self, admin: psycopg.Connection) -> sql.SQL:
        return sql.SQL("")


@dataclass(frozen=True)
class PrivatePostgres(Postgres, PrivateServer):
    """A disposable server in a sandbox of its own, so that a superuser on it is harmless. It trusts every role."""

    _connect_seconds: ClassVar[int] = START_SECONDS
    """It is known to be there, so a slow answer only means a busy machine."""

    def ask_to_stop(self) -> None:
        next(member for member in self.process.family() if member.name() == "postgres").send_signal(signal.SIGINT)

    def parse_log(self, lines: Iterable[str]) -> Iterator[Received]:
        csv.field_size_limit(2**31 - 1)
        for row in csv.reader(lines):
            if len(row) > _DETAIL and (match := _STATEMENT.match(row[_MESSAGE])):
                at = datetime.fromisoformat(row[_TIME].replace(" UTC", "Z")).timestamp()
                values = dict(_BIND_VALUE.findall(row[_DETAIL]))
                yield Received(self.engine, match[1], at, row[_DATABASE], row[_SESSION], values)

    def flush_log(self) -> None:
        """Wait until the log, which a separate process writes, holds all that was sent so far."""
        mark, position = secrets.token_hex().encode(), log_position(self.statement_log)
        deadline = time.monotonic() + _FLUSH_SECONDS
        # The tests may have stopped the server, and then there is nothing to wait for.
        with suppress(psycopg.Error), psycopg.connect(self.conninfo, options="-c log_statement=none") as own:
            own.execute(b"DO $$ BEGIN RAISE LOG '" + mark + b"'; END $$")
            while is_plain_file(self.statement_log):
                with open(self.statement_log, "rb", opener=without_following) as log:
                    log.seek(position)
                    if any(mark in line for line in log):
                        return
                if time.monotonic() > deadline:
                    raise QuerywrightError(f"PostgreSQL's statement log was not written within {_FLUSH_SECONDS} s.")
                time.sleep(0.002)

    def _copy_strategy(self, admin: psycopg.Connection) -> sql.SQL:
        # Several times faster without fsync, but it forces checkpoints, which a supplied server should be spared.
        return sql.SQL(" STRATEGY file_copy" if admin.info.server_version >= 150000 else "")


@contextmanager
def private_postgres(spec: ServerSpec) -> Iterator[PrivatePostgres]:
    sandbox, image = spec.sandbox, spec.image
    installation = spec.installation or ServerInstallation(postgres_version(), postgres_programs())
    programs = installation.programs or postgres_programs()
    with ExitStack() as stack:
        folder, sockets = (stack.enter_context(scratch_folder(parent)) for parent in (server_parent(), SOCKET_PARENT))
        if not image:
            initialise = functools.partial(_initialise, sandbox, programs, installation)
            image = stack.enter_context(spec.cache.entry("postgres", fingerprint(installation.identity), initialise))
        data, logs = stack.enter_context(data_from(image, spec.shelf or folder / "shelf", folder)), folder / "logs"
        logs.mkdir()
        log = logs / "statements.csv"
        options = {**_SETTINGS, "unix_socket_directories": str(sockets)}
        if spec.log_statements:
            options |= {**_LOG_SETTINGS, "log_directory": str(logs)}
        argv = [str(programs / "postgres"), "-D", str(data), "-p", "5432"]
        argv += [f"--{name}={value}" for name, value in options.items()]
        process = sandbox.start(argv, _sandbox_spec(programs, folder, data / _LOCALES, data, logs, sockets))
        try:
            pinned = stack.enter_context(scratch_folder(SOCKET_PARENT)) / ".s.PGSQL.5432"
            conninfo = make_conninfo(host=str(pinned.parent), port=5432, user=SUPERUSER, dbname="postgres")
            await_ready(
                "private PostgreSQL", process, lambda: pin_socket(sockets / pinned.name, pinned) and _answers(conninfo)
            )
            yield PrivatePostgres(conninfo, socket=pinned, statement_log=log, data=data, process=process)
        finally:
            _stop(process, sandbox)


def _provide_extensions(connection: psycopg.Connection, extensions: Sequence[str]) -> Iterator[str]:
    """Yields the gaps."""
    available = {row[0] for row in connection.execute("SELECT name FROM pg_available_extensions")}
    for extension in extensions:
        if extension not in available:
            yield (
                f"The project uses the extension {extension}, which this PostgreSQL lacks. "
                "Supply a server that has it with QUERYWRIGHT_POSTGRES_URL and QUERYWRIGHT_DISPOSABLE=1."
            )
        elif extension == "postgis":  # Its image creates it, while the others only offer theirs.
            try:
                connection.execute("CREATE EXTENSION IF NOT EXISTS postgis")
            except psycopg.Error as error:
                yield f"The extension postgis could not be created: {one_line(str(error))}"


def _sandbox_spec(programs: Path, scratch: Path, locales: Path, *writable: Path) -> SandboxSpec:
    mounts = [Mount(programs.parent), *(Mount(folder, writable=True) for folder in writable)]
    env = {"LOCPATH": str(locales), "PATH": f"{locales}:{SYSTEM_PATH}"} if locales.exists() else {}
    return SandboxSpec(scratch=scratch, mounts=mounts, env=env, never_root=True)


def _initialise(sandbox: Sandbox, programs: Path, installation: ServerInstallation, image: Path) -> None:
    collation = installation.collation or Collation()
    with scratch_folder() as folder:
        both = folder / "server"
        data, locales = both / "data", both / _LOCALES
        data.mkdir(parents=True)
        if installation.locales:
            copy_contents(installation.locales, locales)
        # Messages stay in English, since some are read.
        options = ["-U", SUPERUSER, "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C.UTF-8"]
        options += ["--wal-segsize=1", f"--lc-collate={collation.order}", f"--lc-ctype={collation.characters}"]
        if (provider := collation.provider) != "libc":
            options += [f"--locale-provider={provider}", f"--{provider}-locale={collation.provider_locale}"]
        # Every start copies the cluster, so it sheds its spare WAL, and the maps that a server can make anew.
        for program, *arguments in (["initdb", *options], ["pg_resetwal"]):
            argv = [str(programs / program), "-D", str(data), *arguments]
            done = sandbox.start(argv, _sandbox_spec(programs, folder, locales, both)).finish(START_SECONDS)
            if not done.ok:
                raise QuerywrightError(f"PostgreSQL's {program} failed: {one_line(done.output[-400:])}")
        if installation.locales:
            locales.rename(data / _LOCALES)
        for spare in [*data.rglob("*_fsm"), *data.rglob("*_vm")]:
            spare.unlink()
        copy_contents(data, image)


def _answers(conninfo: str) -> bool:
    return psycopg.pq.PGconn.ping(conninfo.encode()) == psycopg.pq.Ping.OK


def _stop(process: Process, sandbox: Sandbox) -> None:
    if not sandbox.isolated:
        # Outside a namespace of its own, a killed server would leave its shared memory behind.
        for postmaster in process.family()[:1]:
            with suppress(psutil.Error):
                postmaster.send_signal(signal.SIGQUIT)
        process.wait(5)
    process.kill()
