"""An HTTP proxy on a Unix socket: the only way out of the sandbox for the command that installs packages."""

import http.client
import ipaddress
import re
import selectors
import shutil
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from harness.core.text import squeeze
from harness.workspace.destinations import WEB_PORTS, own_addresses, why_closed
from harness.workspace.scratch import SOCKET_PARENT, scratch_folder
from harness.workspace.upstream import Upstream, authority

_CONNECT_SECONDS = 30
_IDLE_SECONDS = 900
_MOST_CONNECTIONS = 256
_MOST_NOTES = 20
_MOST_REQUEST_BYTES = 2**24
_CHUNK_BYTES = 2**16
_HOST = re.compile(r"[a-z0-9_.:-]{1,253}")
_PUBLIC_NAME = re.compile(r"(?:[\w-]+\.)+(?!(?:localhost|localdomain|local|internal)$)[a-z][\w-]+")
_FOR_ONE_HOP = re.compile(r"(?i)connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|host|expect")


class _HostRefused(Exception):
    pass


@dataclass(frozen=True)
class Routes:
    named: Collection[tuple[str, int]] = ()
    """Hosts and ports that the operator named. They are reached wherever they are."""
    upstreams: Mapping[str, Upstream] = field(default_factory=dict)
    """The operator's proxies, by the scheme that each serves."""
    no_proxy: str = ""

    def upstream(self, scheme: str, host: str, port: int) -> Upstream | None:
        is_direct = proxy_bypass_environment(authority(host, port), {"no": self.no_proxy})
        return None if is_direct or self._is_in_direct_range(host) else self.upstreams.get(scheme)

    def _is_in_direct_range(self, host: str) -> bool:
        for entry in self.no_proxy.split(","):
            with suppress(ValueError):
                if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                    return True
        return False


@dataclass(frozen=True)
class Proxy:
    socket: Path
    routes: Routes
    refused: dict[str, str] = field(default_factory=dict)
    """The reason for each refusal, by host and port."""
    unreached: dict[str, str] = field(default_factory=dict)
    """The same for hosts that were allowed and gave no answer."""


@dataclass(frozen=True)
class _Route:
    host: str
    port: int
    upstream: Upstream | None
    addresses: Sequence[str]
    """The addresses that were checked. Looking the name up again could give others."""

    def connect(self) -> socket.socket:
        if self.upstream:
            return self.upstream.tunnel(self.host, self.port, _CONNECT_SECONDS)
        for address in self.addresses[:-1]:
            with suppress(OSError):
                return socket.create_connection((address, self.port), _CONNECT_SECONDS)
        return socket.create_connection((self.addresses[-1], self.port), _CONNECT_SECONDS)


def host_and_port(url: str) -> tuple[str, int] | None:
    """None unless it is a valid http or https URL."""
    with suppress(ValueError, KeyError):
        parts = urlsplit(url)
        usual_port = {"http": 80, "https": 443}[parts.scheme.rpartition("+")[2]]
        if _HOST.fullmatch(parts.hostname or ""):
            return str(parts.hostname), parts.port or usual_port
    return None


@contextmanager
def open_proxy(routes: Routes) -> Iterator[Proxy]:
    with scratch_folder(SOCKET_PARENT) as folder, _ProxyServer(Proxy(folder / "proxy", routes)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.proxy
        finally:
            server.shutdown()


class _ProxyServer(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = _MOST_CONNECTIONS

    def __init__(self, proxy: Proxy) -> None:
        super().__init__(str(proxy.socket), _Handler)
        self.proxy = proxy
        self._room = threading.Semaphore(_MOST_CONNECTIONS)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._room.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(OSError):  # The command has gone.
                super().finish_request(request, client_address)
        finally:
            self._room.release()


class _Handler(BaseHTTPRequestHandler):
    """Serves one request a connection, so that nothing follows a checked request unchecked."""

    server: _ProxyServer
    timeout = _IDLE_SECONDS

    def do_CONNECT(self) -> None:
        self._serve("https", f"https://{self.path}", self._tunnel)

    def do_GET(self) -> None:
        self._serve("http", self.path, self._forward)

    do_HEAD = do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Nothing is logged, since a request's line can hold a token."""

    def _serve(self, scheme: str, url: str, carry_out: Callable[[_Route], None]) -> None:
        proxy, place = self.server.proxy, host_and_port(url)
        if not place or not url.startswith(f"{scheme}://"):
            self.send_error(HTTPStatus.BAD_REQUEST)
            return
        try:
            carry_out(_route(proxy.routes, scheme, *place))
        except _HostRefused as refusal:
            _note(proxy.refused, authority(*place), refusal)
            self.send_error(HTTPStatus.FORBIDDEN, "Refused by the sandbox")
        except (OSError, ValueError, http.client.HTTPException) as error:
            way = " through your proxy" if proxy.routes.upstream(scheme, *place) else ""
            _note(proxy.unreached, authority(*place) + way, error)
            self.send_error(HTTPStatus.BAD_GATEWAY)

    def _tunnel(self, route: _Route) -> None:
        with route.connect() as remote, suppress(OSError):
            self.send_response_only(HTTPStatus.OK)
            self.end_headers()
            _relay(self.connection, remote)

    def _forward(self, route: _Route) -> None:
        """The request is written anew, so the next hop cannot read another host out of it than was checked."""
        url, host, body = urlsplit(self.path), authority(route.host, route.port).removesuffix(":80"), self._body()
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        headers = {name: value for name, value in _end_to_end(self.headers) if name.lower() != "content-length"}
        if route.upstream and route.upstream.speaks_http:
            target, headers = f"http://{host}{target}", headers | route.upstream.headers
            remote = route.upstream.connect(_CONNECT_SECONDS)
        else:
            remote = route.connect()
        with remote:
            remote.settimeout(_IDLE_SECONDS)
            client = http.client.HTTPConnection(route.host, route.port)
            client.sock = remote
            client.request(self.command, target, body, headers | {"Host": host})
            with client.getresponse() as reply, suppress(OSError, http.client.HTTPException):
                self.send_response_only(reply.status, reply.reason)
                for name, value in (*_end_to_end(reply.headers), ("Connection", "close")):
                    self.send_header(name, value)
                self.end_headers()
                shutil.copyfileobj(reply, self.wfile)

    def _body(self) -> bytes | None:
        size = int(self.headers.get("Content-Length", 0))
        if "Transfer-Encoding" in self.headers or not 0 <= size <= _MOST_REQUEST_BYTES:
            raise ValueError("the request's body is too large, or of unknown size")
        return self.rfile.read(size) or None


def _route(routes: Routes, scheme: str, host: str, port: int) -> _Route:
    upstream = routes.upstream(scheme, host, port)
    if (host, port) in routes.named:
        return _Route(host, port, upstream, [host])
    try:
        addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    except socket.gaierror:
        # Behind a proxy, public names may be known only to it. A local name is never passed on to it.
        if not upstream or not _PUBLIC_NAME.fullmatch(host):
            raise
        addresses = []
    own = own_addresses()
    for address in addresses:
        if why := why_closed(ipaddress.ip_address(address), own):
            raise _HostRefused(why)
    if port not in WEB_PORTS:
        raise _HostRefused("not one of the web's ports")
    return _Route(host, port, upstream, addresses)


def _note(notes: dict[str, str], place: str, error: Exception) -> None:
    if len(notes) < _MOST_NOTES:
        notes[place] = getattr(error, "strerror", None) or str(error)


def _end_to_end(headers: Message) -> list[tuple[str, str]]:
    return [(name, squeeze(value)) for name, value in headers.items() if not _FOR_ONE_HOP.fullmatch(name)]


def _relay(client: socket.socket, remote: socket.socket) -> None:
    """Until either side closes. One thread serves both directions, as a TLS connection demands."""
    other_side = {client: remote, remote: client}
    with selectors.DefaultSelector() as selector:
        for side in other_side:
            side.settimeout(_IDLE_SECONDS)
            selector.register(side, selectors.EVENT_READ, side)
        while ready := selector.select(_IDLE_SECONDS):
            for side in (key.data for key, _ in ready):
                side.setblocking(False)
                try:
                    chunk = side.recv(_CHUNK_BYTES)
                except ssl.SSLWantReadError:  # Only a TLS control message came, or a part of a record.
                    continue
                finally:
                    side.settimeout(_IDLE_SECONDS)
                if not chunk:
                    return
                other_side[side].sendall(chunk)
