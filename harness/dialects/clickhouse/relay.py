"""Leads a sandbox's HTTP requests to a supplied ClickHouse, with the supplied login, and records their statements."""

import http.server
import re
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import urllib3

from harness.dialects.clickhouse.log import record
from harness.dialects.clickhouse.server import ClickHouse
from harness.dialects.relay import Relay, serve_relay

_OWN_HEADERS = re.compile(
    r"(?i)host|connection|keep-alive|transfer-encoding|content-length|authorization|x-clickhouse-(?:user|key|database)"
)
_MOST_BODY_BYTES = 2**28
_MOST_LOGGED_BYTES = 2**16


def clickhouse_relay(server: ClickHouse, databases: Mapping[str, str]) -> AbstractContextManager[Relay]:
    """`databases` gives the real name for each name that a client may ask for, and under "" for none."""
    target = urlsplit(server.url)
    secure = target.scheme.endswith("s")
    address = f"{'https' if secure else 'http'}://{target.netloc.rpartition('@')[2]}"
    address += "" if target.port else ":8443" if secure else ":8123"
    login = urllib3.make_headers(
        basic_auth=f"{unquote(target.username or 'default')}:{unquote(target.password or '')}",
        basic_auth_encoding="utf-8",
    )
    pools = urllib3.PoolManager(maxsize=16, retries=False)

    def forward(request: _Forwarder, body: bytes, log: Path) -> urllib3.BaseHTTPResponse:
        asked = urlsplit(request.path)
        # A parameter's value may be the empty string, or bytes that are no UTF-8.
        given = parse_qsl(asked.query, keep_blank_values=True, errors="surrogateescape")
        fields = {name: value for name, value in given if name not in ("user", "password")}
        database = fields.get("database") or request.headers.get("X-ClickHouse-Database", "")
        fields["database"] = databases.get(database, database)
        if statement := fields.get("query") or _statement_in(body, request.headers.get("Content-Encoding")):
            parameters = {name[6:]: value for name, value in fields.items() if name.startswith("param_")}
            record(log, statement, database, parameters)
        query = urlencode(fields, errors="surrogateescape")
        url = f"{address}/ping" if asked.path == "/ping" else f"{address}/?{query}"
        headers = {name: value for name, value in request.headers.items() if not _OWN_HEADERS.fullmatch(name)}
        return pools.request(request.command, url, body, headers=headers | login, decode_content=False)

    return serve_relay(lambda client, log: _Forwarder(client, lambda request, body: forward(request, body, log)))


class _Forwarder(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, client: socket.socket, forward: "Callable[[_Forwarder, bytes], urllib3.BaseHTTPResponse]"):
        self._forward = forward
        super().__init__(client, "", None)  # type: ignore[arg-type]  # It serves the connection, and needs no server.

    def do_POST(self) -> None:
        try:
            reply = self._forward(self, b"".join(self._body()))
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            self.send_error(502, explain=f"The relay to the supplied ClickHouse failed ({type(error).__name__}).")
            return
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            if not _OWN_HEADERS.fullmatch(name):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(reply.data)))
        self.end_headers()
        self.wfile.write(reply.data)

    do_GET = do_POST

    def log_message(self, format: str, *arguments: object) -> None:
        """A Unix socket has no address to log."""

    def _body(self) -> Iterator[bytes]:
        chunked, total = self.headers.get("Transfer-Encoding") == "chunked", 0
        while True:
            size = int(self.rfile.readline(100), 16) if chunked else int(self.headers.get("Content-Length", 0))
            if size < 0 or (total := total + size) > _MOST_BODY_BYTES:
                raise ValueError("too large")
            yield self.rfile.read(size)
            if not chunked or not self.rfile.readline(2) or not size:
                return


def _statement_in(body: bytes, encoding: str | None) -> str:
    """A compressed body is an insert's rows, with the statement inside."""
    return "INSERT (compressed)" if encoding else body[:_MOST_LOGGED_BYTES].decode(errors="replace")
