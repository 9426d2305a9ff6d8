"""Reads, from the messages that pass through the relay, what a server's own statement log would say."""

import secrets
import struct
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psycopg
from psycopg import postgres
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import Format

from harness.dialects.statements import Received, log_statement

_MOST_MESSAGE_BYTES = 2**20
_SENT_AS_TEXT = {postgres.types[name].oid for name in ("json", "jsonb")}


@dataclass
class _Prepared:
    text: str
    types: Sequence[int]


class _Messages:
    """Cuts one direction's bytes into messages. Those of other kinds are skipped, and huge ones are cut short."""

    def __init__(self, kinds: bytes) -> None:
        self._kinds = kinds
        self._pending = bytearray()
        self._to_skip = 0

    def feed(self, chunk: bytes) -> Iterator[tuple[str, bytes]]:
        self._pending += chunk[self._to_skip :]
        self._to_skip = max(0, self._to_skip - len(chunk))
        while len(self._pending) >= 5:
            size = 1 + max(4, int.from_bytes(self._pending[1:5]))
            if self._pending[0] in self._kinds:
                if len(self._pending) < (kept := min(size, _MOST_MESSAGE_BYTES)):
                    return
                yield chr(self._pending[0]), bytes(self._pending[5:kept])
            self._to_skip = max(0, size - len(self._pending))
            del self._pending[:size]


class Recorder:
    """For one connection. PostgreSQL's manual describes the messages under "Frontend/Backend Protocol"."""

    def __init__(self, log: Path, database: str) -> None:
        self._log, self._database, self._session = log, database, secrets.token_hex(8)
        self._requests, self._replies = _Messages(b"QPBDS"), _Messages(b"tZ")
        self._prepared: dict[bytes, _Prepared] = {}
        self._described: deque[_Prepared | None] = deque([None])
        """The statements whose parameters' types are awaited, with None for each awaited ReadyForQuery."""

    def sent(self, chunk: bytes) -> None:
        for kind, body in self._requests.feed(chunk):
            with suppress(ValueError, KeyError, struct.error):  # The server will refuse it too.
                self._read_request(kind, body)

    def answered(self, chunk: bytes) -> None:
        for kind, body in self._replies.feed(chunk):
            if kind == "Z":
                while self._described and self._described.popleft():
                    pass
            elif self._described and (statement := self._described[0]):
                statement.types = _numbers(body, 0, "I")[0]
                self._described.popleft()

    def _read_request(self, kind: str, body: bytes) -> None:
        if kind in "QS":
            self._described.append(None)
        if kind == "Q":
            self._record(body[: body.index(b"\0")].decode(errors="replace"), {})
        elif kind == "P":
            self._prepared.pop(body.partition(b"\0")[0], None)
            name, text, rest = body.split(b"\0", 2)
            self._prepared[name] = _Prepared(text.decode(errors="replace"), _numbers(rest, 0, "I")[0])
        elif kind == "D" and body[:1] == b"S":
            self._described.append(self._prepared[body[1:-1]])
        elif kind == "B":
            _, name, rest = body.split(b"\0", 2)
            self._record(self._prepared[name].text, dict(_bind_values(rest, self._prepared[name].types)))

    def _record(self, text: str, values: dict[str, str]) -> None:
        received = Received("postgresql", text, database=self._database, session=self._session, values=values)
        log_statement(self._log, received)


def _numbers(body: bytes, at: int, code: str) -> tuple[tuple[int, ...], int]:
    """A list that starts with its length, and the position after it."""
    layout = f"!{struct.unpack_from('!H', body, at)[0]}{code}"
    return struct.unpack_from(layout, body, at + 2), at + 2 + struct.calcsize(layout)


def _bind_values(body: bytes, types: Sequence[int]) -> Iterator[tuple[str, str]]:
    """As SQL literals, by their number. One that cannot be read is left out."""
    formats, at = _numbers(body, 0, "H")
    count, at = int.from_bytes(body[at : at + 2]), at + 2
    for index in range(count):
        size = int.from_bytes(body[at : at + 4], signed=True)
        start, at = at + 4, at + 4 + max(size, 0)
        if at > len(body):
            return
        is_binary = formats and formats[min(index, len(formats) - 1)]
        with suppress(psycopg.Error, ValueError, IndexError, TypeError, OverflowError, struct.error):
            text = _as_text(body[start:at], types[index]) if is_binary and size >= 0 else body[start:at].decode()
            yield str(index + 1), "NULL" if size < 0 else "'" + text.replace("'", "''") + "'"


def _as_text(value: bytes, oid: int) -> str:
    if oid in _SENT_AS_TEXT or not postgres.types.get(oid):
        # An enum's binary form is its text. jsonb's has a version in front.
        text = value.removeprefix(b"\1").decode()
        if not (oid in _SENT_AS_TEXT or text.isprintable()):
            raise ValueError("a type of the project's own")
        return text
    transformer = Transformer()
    loaded = transformer.get_loader(oid, Format.BINARY).load(value)
    if isinstance(loaded, bytes):
        if oid != postgres.types["bytea"].oid:
            raise ValueError("a type that psycopg cannot read")
        return f"\\x{loaded.hex()}"
    return bytes(transformer.get_dumper(loaded, PyFormat.TEXT).dump(loaded) or b"").decode()
