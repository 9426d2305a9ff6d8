"""The process's database connections: ending their transactions, and opening their like for a second caller."""

from __future__ import annotations

import gc
import inspect
import sys
from contextlib import suppress
from typing import Any

_DRIVERS = {
    "psycopg": ("psycopg", "BaseConnection"),
    "psycopg2": ("psycopg2.extensions", "connection"),
    "asyncpg": ("asyncpg", "Connection"),
    "connection": ("sqlalchemy.engine", "Connection"),
    "session": ("sqlalchemy.orm", "Session"),
    "async session": ("sqlalchemy.ext.asyncio", "AsyncSession"),
}


def loaded(module: str, name: str) -> Any:
    """None unless the project has imported the module."""
    return getattr(sys.modules.get(module), name, None)


def is_instance(value: object, module: str, name: str) -> bool:
    """By its real class, so that a lazy object is not woken."""
    return issubclass(type(value), loaded(module, name) or ())


def kind_of(value: object) -> str:
    """Empty for anything but a connection or a session."""
    return next((kind for kind, name in _DRIVERS.items() if is_instance(value, *name)), "")


def sessions() -> list[Any]:
    return list((loaded("sqlalchemy.orm.session", "_sessions") or {}).values())


def _django_connections() -> list[Any]:
    handler = loaded("django.db", "connections")
    return [each for each in handler.all() if each.connection is not None] if handler else []


class Connections:
    def __init__(self, is_async: bool) -> None:
        self._is_async = is_async
        self._found: list[tuple[str, Any]] = []

    def find(self) -> None:
        classes = tuple(filter(None, (loaded(*name) for name in _DRIVERS.values())))
        self._found = [(kind_of(each), each) for each in gc.get_objects() if issubclass(type(each), classes)]

    def _of(self, kind: str) -> list[Any]:
        return [each for its_kind, each in self._found if its_kind == kind]

    async def leave_the_tests_transaction(self) -> None:
        """Commit what the test has written, so that from now on a commit is a real one."""
        self.find()
        for each in (*sessions(), *self._of("connection")):
            each._trans_context_manager = None  # The test's `with` block would refuse any further transaction.
        for session in sessions():
            if kind_of(session.bind) == "connection":
                session.dispatch.after_transaction_end.for_modify(session.dispatch).clear()  # It restarts savepoints.
        for connection in _django_connections():
            if connection.in_atomic_block:
                connection.connection.commit()
                connection.in_atomic_block = connection.needs_rollback = False
                connection.savepoint_ids, connection.atomic_blocks, connection.run_on_commit = [], [], []
                connection.set_autocommit(True)
        for connection in self._of("psycopg"):
            connection._num_transactions = 0
        await self.end_transactions(commit=True)

    def have_a_transaction(self) -> bool:
        return bool(self._in_transaction()) or any(each.in_transaction() for each in sessions())

    async def end_transactions(self, commit: bool) -> None:
        if self._is_async and loaded("sqlalchemy.ext.asyncio", "AsyncSession"):
            await loaded("sqlalchemy.util", "greenlet_spawn")(self._end_in_sqlalchemy, commit)
        else:
            self._end_in_sqlalchemy(commit)
        for kind, connection in self._in_transaction():
            if kind == "psycopg":
                connection.pgconn.exec_(b"COMMIT" if commit else b"ROLLBACK")
            elif kind == "psycopg2":
                connection.commit() if commit else connection.rollback()
            else:
                connection._top_xact = None
                await connection.execute("COMMIT" if commit else "ROLLBACK")

    def _end_in_sqlalchemy(self, commit: bool) -> None:
        for session in sessions():
            end_session(session, commit)
        for connection in self._of("connection"):
            while not connection.closed and (
                open_ := connection.get_nested_transaction() or connection.get_transaction()
            ):
                open_.commit() if commit and open_.is_active else open_.rollback()

    def _in_transaction(self) -> list[tuple[str, Any]]:
        def is_open(kind: str, connection: Any) -> bool:
            if kind in ("psycopg", "psycopg2"):
                return not connection.closed and connection.info.transaction_status != 0
            return (
                kind == "asyncpg" and self._is_async and not connection.is_closed() and connection.is_in_transaction()
            )

        return [(kind, connection) for kind, connection in self._found if is_open(kind, connection)]

    async def ask_each(self, query: str) -> list[str]:
        """What a query with one text column gives on each connection. No transaction may be open."""
        answers = []
        for kind, connection in self._found:
            if kind == "psycopg" and not connection.closed:
                result = connection.pgconn.exec_(query.encode())
                answers += [(result.get_value(row, 0) or b"").decode() for row in range(result.ntuples)]
            elif kind == "psycopg2" and not connection.closed:
                with connection.cursor(cursor_factory=loaded("psycopg2.extensions", "cursor")) as cursor:
                    cursor.execute(query)
                    answers += [row[0] for row in cursor.fetchall()]
                connection.rollback()
            elif kind == "asyncpg" and self._is_async and not connection.is_closed():
                answers += [row[0] for row in await connection.fetch(query)]
        return sorted(set(answers))


def end_session(session: Any, commit: bool) -> None:
    # Through the class, since a test may have replaced the session's own method.
    methods = loaded("sqlalchemy.orm", "Session")
    if session.in_transaction():
        with suppress(Exception):  # What cannot be committed is rolled back below.
            methods.commit(session) if commit else None
        methods.rollback(session)
    session.expire_all()


async def another(handle: Any) -> Any:
    """A connection or a session like this one, which shares no transaction with it."""
    kind = kind_of(handle)
    if kind == "psycopg":
        options = {name: getattr(handle, name) for name in ("autocommit", "row_factory", "cursor_factory")}
        return await awaited(type(handle).connect(handle.info.dsn, **options))
    if kind == "psycopg2":
        connection = loaded("psycopg2", "connect")(handle.dsn, cursor_factory=handle.cursor_factory)
        connection.autocommit = handle.autocommit
        return connection
    if kind == "asyncpg":
        (host, port), login = handle._addr, handle._params
        return await loaded("asyncpg", "connect")(host=host, port=port, user=login.user, database=login.database)
    if kind == "connection":
        return handle.engine.connect()
    like = getattr(handle, "sync_session", handle)
    return type(handle)(bind=handle.bind.engine, autoflush=like.autoflush, expire_on_commit=like.expire_on_commit)


async def release(handle: Any, commit: bool) -> None:
    """End the transaction of one caller in a race, as its own caller would."""
    if kind_of(handle) != "asyncpg":
        with suppress(Exception):  # A failed commit shows in the tables.
            await awaited(handle.commit() if commit else handle.rollback())


async def awaited(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value
