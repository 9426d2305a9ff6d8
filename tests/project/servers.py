"""A package index and proxies on the loopback interface, for the tests of the setup's network."""

import base64
import io
import socket
import socketserver
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WHEEL = "ourlib-1.0-py3-none-any.whl"


def wheel():
    files = {
        "ourlib.py": "",
        "ourlib-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: ourlib\nVersion: 1.0\n",
        "ourlib-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files["ourlib-1.0.dist-info/RECORD"] = "".join(f"{name},,\n" for name in [*files, "ourlib-1.0.dist-info/RECORD"])
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


class Index(BaseHTTPRequestHandler):
    """Serves ourlib. As a proxy it answers for any host itself, also inside a tunnel."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.requests.append((self.requestline, self.headers))
        if self.server.login and self.headers["Authorization"] != basic(self.server.login):
            return self.send_error(401)
        is_wheel = self.path.endswith(WHEEL)
        body = wheel() if is_wheel else f'<a href="/files/{WHEEL}">{WHEEL}</a>'.encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/zip" if is_wheel else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(b"" if self.command == "HEAD" else body)

    def do_HEAD(self):
        self.do_GET()

    def do_CONNECT(self):
        self.server.requests.append((self.requestline, self.headers))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Socks(Index):
    def handle(self):
        def field():
            return self.rfile.read(self.rfile.read(1)[0])

        self.rfile.read(1), field()
        self.wfile.write(b"\5\2")
        self.rfile.read(1)
        login = b":".join([field(), field()])
        self.wfile.write(b"\1\0")
        self.rfile.read(4)
        self.server.requests.append((f"SOCKS {field().decode()}:{int.from_bytes(self.rfile.read(2))}", login))
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        super().handle()


@contextmanager
def serving(handler=Index, login=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler, bind_and_activate=False) as server:
        socketserver.TCPServer.server_bind(server)  # HTTPServer's own would look the machine's name up.
        server.server_activate()
        server.requests, server.login, server.place = [], login, f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def was_called(listener):
    listener.setblocking(False)
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True


def listening():
    return socket.create_server(("127.0.0.1", 0))
