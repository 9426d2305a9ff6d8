"""Gives chdb what a ClickHouse server has: sessions, settings for one query, one statement a request, and KILL."""

import re
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.dialects.clickhouse.chdb_import import connect
from harness.dialects.clickhouse.ddl import on_one_node
from harness.dialects.clickhouse.log import UNLOGGED_SESSION, record, string_literal
from harness.sql.lexer import tokens
from harness.sql.script import split_statements

# Background merges would remove a ReplacingMergeTree's duplicates at a moment that differs from run to run.
# OPTIMIZE ... FINAL still merges. Older servers allow plain columns in an AggregatingMergeTree, so schemas have them.
_CONFIG = """<clickhouse>
  <merge_tree>
    <max_bytes_to_merge_at_max_space_in_pool>1</max_bytes_to_merge_at_max_space_in_pool>
    <parts_to_delay_insert>100000</parts_to_delay_insert>
    <parts_to_throw_insert>100000</parts_to_throw_insert>
    <allow_dimensions_outside_sorting_key>1</allow_dimensions_outside_sorting_key>
  </merge_tree>
</clickhouse>"""
# A result is held in memory whole, so an endless one has to fail before it fills the machine.
_MAX_RESULT_BYTES = 2**28
_MAX_SESSIONS = 256
_KILL_BY_ID = re.compile(r"\s*KILL\s+QUERY\s+WHERE\s+query_id\s*=\s*'([^']*)'", re.IGNORECASE)
_FORMAT_CLAUSE = re.compile(r"\bFORMAT\s+(\w+)\s*(?:SETTINGS\b[^()]*)?\Z", re.IGNORECASE)
_END_OR_COMMENT = re.compile(r"[;#]|--|/[*/]")
_BEFORE_DATA = re.compile(rb"[ \t]*\r?\n?")


class QueryError(Exception):
    @classmethod
    def of(cls, code: int, message: str) -> "QueryError":
        return cls(f"Code: {code}. DB::Exception: {message}.")

    @property
    def code(self) -> int:
        match = re.match(r"Code: (\d+)", str(self))
        return int(match[1]) if match else 1001


@dataclass(frozen=True)
class ExternalTable:
    name: str
    structure: str
    format: str
    content: bytes


@dataclass(frozen=True)
class HttpQuery:
    text: bytes
    """One statement, followed by its rows if it is `INSERT ... FORMAT`."""
    id: str
    database: str | None
    format: str
    session: str | None
    settings: Mapping[str, str]
    parameters: Mapping[str, str]
    tables: Sequence[ExternalTable]


@dataclass(frozen=True)
class HttpReply:
    body: bytes
    format: str
    summary: Mapping[str, int]


class _Session:
    def __init__(self, path: str, earlier: Sequence[str] = ()) -> None:
        self.connection = connect(path)
        self.lock = threading.Lock()
        self.tag = str(uuid.uuid4())
        """chdb chooses its own query ids, so a running query is found by its log_comment."""
        self.statements = [f"SET log_comment = '{self.tag}', max_result_bytes = {_MAX_RESULT_BYTES}", *earlier]
        """Each SET and USE so far."""
        self._settings: Mapping[str, str] = {}
        self._database: str | None = None
        self._replay()

    def prepare(self, query: HttpQuery) -> None:
        if stale := [name for name in self._settings if name not in query.settings]:
            self.connection.query("SET " + ", ".join(f"{_name(name)} = DEFAULT" for name in stale))
            self._settings = {}
            self._replay()
        if query.database and query.database != self._database:
            self.connection.query(f"USE {_name(query.database)}")
            self._database = query.database
        if query.settings != self._settings:
            pairs = (f"{_name(name)} = {string_literal(value)}" for name, value in query.settings.items())
            self.connection.query("SET " + ", ".join(pairs))
            self._settings = query.settings
        for table in query.tables:
            name = _name(table.name)
            self.connection.query(f"CREATE TEMPORARY TABLE {name} ({table.structure})")
            self.insert(f"INSERT INTO {name}", table.format, table.content)

    def insert(self, statement: str, format: str, rows: bytes) -> HttpReply:
        with self.connection.send_insert(statement, format) as inserter:
            inserter.append(rows)
            done = inserter.finish()
        return HttpReply(b"", "", {"written_rows": done.rows_written, "written_bytes": done.bytes_written})

    def execute(self, statement: str, query: HttpQuery) -> HttpReply:
        raw = statement.encode(errors="surrogateescape")  # Rows in a binary format are not text.
        result = self.connection.query(raw, query.format, dict(query.parameters))  # type: ignore[arg-type]
        verb = next(tokens(statement, "clickhouse")).text.upper()
        if verb in ("SET", "USE"):
            self.statements.append(statement)
            self._database = None
        summary = {
            "read_rows": result.storage_rows_read(),
            "read_bytes": result.storage_bytes_read(),
            "written_rows": result.rows_written(),
            "written_bytes": result.bytes_written(),
            "result_rows": result.rows_read(),
            "elapsed_ns": int(result.elapsed() * 1e9),
        }
        body, named = result.bytes(), _FORMAT_CLAUSE.search(statement)
        has_result = body or verb in ("SELECT", "WITH", "SHOW", "(")
        return HttpReply(body, (named[1] if named else query.format) if has_result else "", summary)

    def close(self) -> None:
        self.connection.close()

    def _replay(self) -> None:
        self._database = None
        for statement in self.statements:
            self.connection.query(statement)


class EmbeddedServer:
    """Safe to use from several threads at once."""

    def __init__(self, data: Path, log: Path | None) -> None:
        config = data.with_name("config.xml")
        config.write_text(_CONFIG)
        self._path = f"{data}?config-file={config}"
        self._log = log
        self._lock = threading.Lock()
        self._admin = _Session(self._path)
        self._sessions: dict[str, _Session] = {}
        self._running: dict[str, _Session] = {}

    def run(self, query: HttpQuery) -> HttpReply:
        statement, format, rows = _split_insert(query.text)
        if kill := _KILL_BY_ID.match(statement):
            self.kill(kill[1])
            return HttpReply(b"", "", {})
        statement = _only_statement(statement)
        if self._log and query.session != UNLOGGED_SESSION:
            record(self._log, statement, query.database or "", query.parameters)
        try:
            with self._session(query) as session:
                session.prepare(query)
                if format:
                    return session.insert(statement, format, rows)
                return session.execute(on_one_node(statement), query)
        except RuntimeError as error:
            raise QueryError(str(error)) from error

    def kill(self, query_id: str) -> None:
        if session := self._running.get(query_id):
            with self._admin.lock:
                self._admin.connection.query(f"KILL QUERY WHERE Settings['log_comment'] = '{session.tag}'")

    def close(self) -> None:
        for session in (*self._sessions.values(), self._admin):
            session.close()

    @contextmanager
    def _session(self, query: HttpQuery) -> Iterator[_Session]:
        kept = self._kept_session(query.session) if query.session else None
        try:
            # Neither `readonly` nor an external table can be taken off a connection again.
            if kept and "readonly" not in query.settings and not query.tables:
                with kept.lock:
                    self._running[query.id] = kept
                    yield kept
            else:
                with closing(_Session(self._path, kept.statements[1:] if kept else ())) as session:
                    self._running[query.id] = session
                    yield session
        finally:
            self._running.pop(query.id, None)

    def _kept_session(self, name: str) -> _Session:
        with self._lock:
            self._sessions[name] = self._sessions.pop(name) if name in self._sessions else _Session(self._path)
            oldest = next(iter(self._sessions))
            if len(self._sessions) > _MAX_SESSIONS and not self._sessions[oldest].lock.locked():
                self._sessions.pop(oldest).close()
            return self._sessions[name]


def _name(text: str) -> str:
    return "`" + re.sub(r"[\\`]", r"\\\g<0>", text) + "`"


def _only_statement(text: str) -> str:
    if text.strip() and not _END_OR_COMMENT.search(text):
        return text.strip()
    statements = split_statements(text, "clickhouse")
    if len(statements) != 1:
        raise QueryError.of(62, "Syntax error (Multi-statements are not allowed)" if statements else "Empty query")
    return statements[0].text


def _split_insert(request: bytes) -> tuple[str, str | None, bytes]:
    """The statement, and for `INSERT ... FORMAT` the format and the rows, which may be binary."""
    # In Latin-1 a character's position is its byte's position.
    code = (token for token in tokens(request.decode("latin-1"), "clickhouse") if token.kind != "comment")
    previous, depth = "", 0
    for token in code:
        word = token.text.upper()
        if (not previous and word != "INSERT") or (not depth and word in ("VALUES", "SELECT", "WITH")):
            break
        if word == "FORMAT" and not depth and previous not in ("INTO", "TABLE", ".") and (name := next(code, None)):
            gap = _BEFORE_DATA.match(request, name.end)
            assert gap
            return request[: token.start].decode(errors="surrogateescape"), name.text, request[gap.end() :]
        previous, depth = word, depth + (word == "(") - (word == ")")
    return request.decode(errors="surrogateescape"), None, b""
