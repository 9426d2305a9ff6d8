"""A Unix socket, served from this process, through which a sandbox reaches a supplied server."""

import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness.workspace.scratch import SOCKET_PARENT, scratch_folder


@dataclass(frozen=True)
class Relay:
    socket: Path
    statement_log: Path


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 256


@contextmanager
def serve_relay(serve: Callable[[socket.socket, Path], object]) -> Iterator[Relay]:
    """`serve` is given each connection, and the statement log, which lies outside the folder that the sandbox sees."""
    with scratch_folder(SOCKET_PARENT) as sockets, scratch_folder() as logs:
        relay = Relay(sockets / "relay", logs / "statements.jsonl")

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                with suppress(OSError, EOFError, ValueError):
                    serve(self.request, relay.statement_log)

        with _Server(str(relay.socket), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield relay
            finally:
                server.shutdown()
