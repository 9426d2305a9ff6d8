"""Leads a sandbox's connections to a supplied PostgreSQL server.

The relay logs in by itself, so the repository's code never holds the password and may hard-code any other. It also
records each statement, since a supplied server's own log is out of reach.
"""

import base64
import hashlib
import hmac
import secrets
import select
import socket
import ssl
import struct
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

from harness.dialects.postgresql.recorder import Recorder
from harness.dialects.postgresql.server import Postgres
from harness.dialects.relay import Relay, serve_relay

_PROTOCOL, _CANCEL, _ASK_FOR_TLS, _ASK_FOR_GSS = 196608, 80877102, 80877103, 80877104
_OK, _CLEARTEXT, _MD5, _SASL = 0, 3, 5, 10
_MOST_STARTUP_BYTES = 10_000
_CHUNK_BYTES = 2**16


class _Refused(Exception):
    """Holds an ErrorResponse's fields, for the client."""


@dataclass(frozen=True)
class _Login:
    host: str
    port: int
    user: str
    password: str = field(repr=False)
    tls: ssl.SSLContext | None
    options: str


def postgres_relay(server: Postgres, databases: Mapping[str, str]) -> AbstractContextManager[Relay]:
    """`databases` gives the real name for each name that a client may ask for. Any other name passes unchanged."""
    login = _login(server)
    return serve_relay(lambda client, log: _serve(client, login, databases, log))


def _login(server: Postgres) -> _Login:
    """libpq finds the password and chooses the host and the encryption. The relay then does as it did."""
    with server.connect() as connection:
        info, tls = connection.info, None
        if connection.pgconn.ssl_in_use:
            settings = info.get_parameters()
            mode, authority = settings.get("sslmode", ""), settings.get("sslrootcert", "system")
            tls = ssl.create_default_context(cafile=None if authority == "system" else authority)
            tls.check_hostname = mode == "verify-full"
            tls.verify_mode = ssl.CERT_REQUIRED if mode.startswith("verify") else ssl.CERT_NONE
            if "sslcert" in settings:
                tls.load_cert_chain(settings["sslcert"], settings.get("sslkey"))
        options = str(conninfo_to_dict(server.conninfo).get("options") or "")
        return _Login(info.host, info.port, info.user, info.password, tls, options)


def _serve(client: socket.socket, login: _Login, databases: Mapping[str, str], log: Path) -> None:
    while (code := int.from_bytes((startup := _read_sized(client))[:4])) in (_ASK_FOR_TLS, _ASK_FOR_GSS):
        client.sendall(b"N")
    with _connect(login) as server:
        if code == _CANCEL:
            server.sendall(_sized(startup))
            return
        words = startup[4:].decode().split("\0")
        asked = dict(zip(words[::2], words[1::2], strict=False))
        database = asked.get("database") or asked.get("user", "")
        asked |= {"user": login.user, "database": databases.get(database, database)}
        asked["options"] = f"{login.options} {asked.get('options', '')}".strip()
        pairs = "".join(f"{name}\0{value}\0" for name, value in asked.items() if name and not name.startswith("_pq_"))
        server.sendall(_sized(_PROTOCOL.to_bytes(4) + pairs.encode() + b"\0"))
        try:
            _authenticate(server, login)
        except _Refused as refusal:
            client.sendall(b"E" + _sized(refusal.args[0]))
            return
        client.sendall(b"R" + _sized(_OK.to_bytes(4)))
        _pass_on(client, server, Recorder(log, database))


def _connect(login: _Login) -> socket.socket:
    if login.host.startswith("/"):
        server = socket.socket(socket.AF_UNIX)
        server.connect(f"{login.host}/.s.PGSQL.{login.port}")
        return server
    server = socket.create_connection((login.host, login.port), timeout=30)
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if not login.tls:
        return server
    server.sendall(_sized(_ASK_FOR_TLS.to_bytes(4)))
    server.recv(1)
    return login.tls.wrap_socket(server, server_hostname=login.host)


def _authenticate(server: socket.socket, login: _Login) -> None:
    method, data = _challenge(server)
    password = login.password.encode()
    if method == _OK:
        return
    if method == _CLEARTEXT:
        server.sendall(b"p" + _sized(password + b"\0"))
    elif method == _MD5:
        inner = hashlib.md5(password + login.user.encode()).hexdigest().encode()
        server.sendall(b"p" + _sized(b"md5" + hashlib.md5(inner + data).hexdigest().encode() + b"\0"))
    elif method == _SASL:
        _scram(server, password)
    else:
        raise _Refused(b"SFATAL\0C28000\0MQuerywright can log in to a supplied server only by password\0\0")
    _challenge(server)


def _scram(server: socket.socket, password: bytes) -> None:
    """SCRAM-SHA-256, by RFC 5802."""
    opening = b"n=,r=" + base64.b64encode(secrets.token_bytes(18))
    server.sendall(b"p" + _sized(b"SCRAM-SHA-256\0" + struct.pack("!I", len(opening) + 3) + b"n,," + opening))
    reply = _challenge(server)[1]
    fields = {part[:1]: part[2:] for part in reply.split(b",")}
    salted = hashlib.pbkdf2_hmac("sha256", password, base64.b64decode(fields[b"s"]), int(fields[b"i"]))
    client_key, server_key = (hmac.digest(salted, name, "sha256") for name in (b"Client Key", b"Server Key"))
    closing = b"c=biws,r=" + fields[b"r"]
    exchange = b",".join([opening, reply, closing])
    signature = hmac.digest(hashlib.sha256(client_key).digest(), exchange, "sha256")
    proof = bytes(a ^ b for a, b in zip(client_key, signature, strict=True))
    server.sendall(b"p" + _sized(closing + b",p=" + base64.b64encode(proof)))
    if _challenge(server)[1] != b"v=" + base64.b64encode(hmac.digest(server_key, exchange, "sha256")):
        raise _Refused(b"SFATAL\0C28000\0MThe supplied server did not prove that it knows the password\0\0")


def _challenge(server: socket.socket) -> tuple[int, bytes]:
    kind, body = _read(server, 1), _read_sized(server)
    if kind != b"R":
        raise _Refused(body)
    return int.from_bytes(body[:4]), body[4:]


def _pass_on(client: socket.socket, server: socket.socket, recorder: Recorder) -> None:
    """One thread serves both directions, since a TLS socket cannot be shared. Neither waits for the other."""
    peer = {client: server, server: client}
    owed = {client: b"", server: b""}
    for end in peer:
        end.setblocking(False)
    while True:
        waiting = select.poll()
        for end in peer:
            waiting.register(end, (0 if owed[peer[end]] else select.POLLIN) | (select.POLLOUT if owed[end] else 0))
        # What TLS has already decrypted would never wake the poll.
        if owed[client] or not (isinstance(server, ssl.SSLSocket) and server.pending()):
            waiting.poll()
        for end, other in peer.items():
            with suppress(BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
                if not owed[other]:
                    owed[other] = end.recv(_CHUNK_BYTES)
                    if not owed[other]:
                        return
                    (recorder.sent if end is client else recorder.answered)(owed[other])
                owed[other] = owed[other][other.send(owed[other]) :]


def _sized(body: bytes) -> bytes:
    return (len(body) + 4).to_bytes(4) + body


def _read_sized(source: socket.socket) -> bytes:
    size = int.from_bytes(_read(source, 4)) - 4
    if not 0 <= size <= _MOST_STARTUP_BYTES:
        raise ValueError("not PostgreSQL's protocol")
    return _read(source, size)


def _read(source: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (chunk := source.recv(size - len(data))):
            raise EOFError
        data += chunk
    return data
