"""The operator's own proxy, through which ours reaches other hosts."""

import base64
import http.client
import socket
import ssl
from contextlib import ExitStack
from dataclasses import dataclass, field
from urllib.parse import unquote_to_bytes, urlsplit

from harness.core.errors import QuerywrightError

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_SOCKS_ADDRESS_BYTES = {1: 4, 4: 16}


@dataclass(frozen=True)
class Upstream:
    scheme: str
    host: str
    port: int
    login: tuple[bytes, bytes] | None = field(repr=False)

    @classmethod
    def at(cls, url: str) -> "Upstream":
        try:
            parts = urlsplit(url)
            login = unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password or "")
            port = parts.port or _PORTS.get(parts.scheme, 0)
            if parts.hostname and parts.scheme in _PORTS:
                return cls(parts.scheme, parts.hostname, port, login if parts.username else None)
        except ValueError:
            pass
        raise QuerywrightError(
            "A proxy setting, such as HTTPS_PROXY, is not usable. Give an http, https or socks5 URL, "
            "with any special characters of its password percent-encoded."
        )

    @property
    def speaks_http(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def headers(self) -> dict[str, str]:
        if not self.login:
            return {}
        return {"Proxy-Authorization": f"Basic {base64.b64encode(b':'.join(self.login)).decode()}"}

    def connect(self, seconds: float) -> socket.socket:
        connection = socket.create_connection((self.host, self.port), seconds)
        if self.scheme == "https":
            return ssl.create_default_context().wrap_socket(connection, server_hostname=self.host)
        return connection

    def tunnel(self, host: str, port: int, seconds: float) -> socket.socket:
        """A connection that leads to the host. Raises `OSError` if the proxy refuses."""
        with ExitStack() as on_failure:
            connection = on_failure.enter_context(self.connect(seconds))
            (self._ask_http if self.speaks_http else self._ask_socks)(connection, host, port)
            on_failure.pop_all()
            return connection

    def _ask_http(self, connection: socket.socket, host: str, port: int) -> None:
        target = authority(host, port)
        headers = "".join(f"{name}: {value}\r\n" for name, value in {"Host": target, **self.headers}.items())
        connection.sendall(f"CONNECT {target} HTTP/1.1\r\n{headers}\r\n".encode())
        with http.client.HTTPResponse(connection, method="CONNECT") as reply:
            reply.begin()
            if reply.status != http.HTTPStatus.OK:
                raise OSError(f"your proxy answered {reply.status}")

    def _ask_socks(self, connection: socket.socket, host: str, port: int) -> None:
        """RFC 1928, with the login of RFC 1929."""

        def ask(request: bytes, size: int, *accepted: int) -> bytes:
            connection.sendall(request)
            if len(reply := replies.read(size)) < size or reply[1] not in accepted:
                raise OSError("your SOCKS proxy refused")
            return reply

        with connection.makefile("rb") as replies:
            if not self.login:
                ask(b"\5\1\0", 2, 0)
            elif ask(b"\5\2\0\2", 2, 0, 2)[1]:
                ask(b"\1" + b"".join(bytes([len(part)]) + part for part in self.login), 2, 0)
            reply = ask(b"\5\1\0\3" + bytes([len(host)]) + host.encode() + port.to_bytes(2), 5, 0)
            replies.read(_SOCKS_ADDRESS_BYTES.get(reply[3], reply[4] + 1) + 1)  # The rest of the bound address.


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
