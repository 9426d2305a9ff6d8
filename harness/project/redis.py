"""An empty Redis for a repository's tests."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.core.text import one_line
from harness.workspace.sandbox import Mount, Sandbox, SandboxSpec, require_program
from harness.workspace.scratch import SOCKET_PARENT, scratch_folder

_START_SECONDS = 20


@contextmanager
def private_redis(sandbox: Sandbox) -> Iterator[Path]:
    """The Unix socket of a server in a sandbox of its own, which keeps nothing."""
    program = Path(require_program("redis-server"))
    with scratch_folder() as folder, scratch_folder(SOCKET_PARENT) as sockets:
        socket = sockets / "redis"
        argv = [str(program), "--port", "0", "--unixsocket", str(socket), "--save", "", "--maxmemory", "1gb"]
        mounts = [Mount(program.resolve().parents[1]), Mount(sockets, writable=True)]
        process = sandbox.start(argv, SandboxSpec(folder, mounts))
        try:
            for _ in range(_START_SECONDS * 200):
                if socket.exists() or process.wait(0.005):
                    break
            if not socket.exists():
                raise QuerywrightError(f"The private Redis did not start: {one_line(process.output.take()[-400:])}")
            yield socket
        finally:
            process.kill()
