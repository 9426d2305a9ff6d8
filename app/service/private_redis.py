"""A Redis of our own, for a service that was given none."""

import fcntl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import redis
import structlog

from harness.core.errors import QuerywrightError
from harness.core.text import one_line
from harness.workspace.process import Process
from harness.workspace.sandbox import require_program
from harness.workspace.scratch import SOCKET_PARENT, scratch_folder

RESTART_SECONDS = 1.0
_WATCH_SECONDS = 0.05

log = structlog.get_logger()


@contextmanager
def private_redis(data: Path) -> Iterator[str]:
    """Yields the URL. Each write is on disk before it is confirmed, so `data` carries the queue over a restart.

    It has no port, only a socket in a private folder. If it ends, as it does when it cannot write, it is started again.
    """
    with _exclusive(data), scratch_folder(SOCKET_PARENT) as folder:
        socket, closing = folder / "redis.sock", threading.Event()
        watcher = threading.Thread(
            target=_keep_running, args=(_start(data, socket), data, socket, closing), daemon=True
        )
        watcher.start()
        try:
            yield f"unix://{socket}"
        finally:
            closing.set()
            watcher.join()


def _keep_running(server: Process, data: Path, socket: Path, closing: threading.Event) -> None:
    while not closing.wait(_WATCH_SECONDS):
        if server.running:
            continue
        ended = server.finish(0)
        log.error("redis_ended", cause=f"{ended.ending}: {one_line(ended.output[-300:])}")
        while not closing.wait(RESTART_SECONDS):
            try:
                server = _start(data, socket)
            except (QuerywrightError, OSError) as error:
                log.error("redis_not_restarted", cause=str(error))
            else:
                log.info("redis_restarted")
                break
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


def _start(data: Path, socket: Path) -> Process:
    options = {"port": "0", "unixsocket": str(socket), "appendonly": "yes", "appendfsync": "always", "save": ""}
    command = [require_program("setpriv"), "--pdeathsig", "TERM", "--", require_program("redis-server")]
    command += [word for name, value in options.items() for word in (f"--{name}", value)]
    server = Process(command, env={}, cwd=data)
    with ExitStack() as unless_ready, redis.Redis(unix_socket_path=str(socket)) as client:
        unless_ready.callback(server.kill)
        while not server.wait(0.01):
            with suppress(redis.RedisError):
                client.ping()
                unless_ready.pop_all()
                return server
    raise QuerywrightError(f"The private Redis did not start: {one_line(server.output.take()[-300:])}")
