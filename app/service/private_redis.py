"""A Redis of our own, for a service that was given none."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import redis

from harness.core.errors import QuerywrightError
from harness.core.text import one_line
from harness.workspace.process import Process
from harness.workspace.sandbox import require_program
from harness.workspace.scratch import SOCKET_PARENT, scratch_folder


@contextmanager
def private_redis(data: Path) -> Iterator[str]:
    """Yields the URL. Each write is on disk before it is confirmed, so `data` carries the queue over a restart.

    It has no port, only a socket in a private folder: a project's setup runs with this machine's network.
    """
    with _exclusive(data), scratch_folder(SOCKET_PARENT) as folder:
        socket = folder / "redis.sock"
        options = {"port": "0", "unixsocket": str(socket), "appendonly": "yes", "appendfsync": "always", "save": ""}
        command = [require_program("setpriv"), "--pdeathsig", "TERM", "--", require_program("redis-server")]
        command += [word for name, value in options.items() for word in (f"--{name}", value)]
        server = Process(command, env={}, cwd=data)
        try:
            _await_start(server, socket)
            yield f"unix://{socket}"
        finally:
            server.kill()


@contextmanager
def _exclusive(data: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            data.mkdir(parents=True, exist_ok=True, mode=0o700)
            fcntl.flock(stack.enter_context((data / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise QuerywrightError(
                f"Another server is using the queue in {data}. Stop it, or set another QUERYWRIGHT_STATE_DIR."
            ) from None
        except OSError as error:
            raise QuerywrightError(
                f"Cannot write to {data}: {error.strerror}. Set QUERYWRIGHT_STATE_DIR to a writable folder."
            ) from None
        yield


def _await_start(server: Process, socket: Path) -> None:
    with redis.Redis(unix_socket_path=str(socket)) as client:
        while not server.wait(0.01):
            with suppress(redis.ConnectionError):
                client.ping()
                return
    raise QuerywrightError(f"The private Redis did not start: {one_line(server.output.take()[-300:])}")
