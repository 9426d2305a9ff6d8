"""An empty Redis for a repository's tests."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.dialects.private import await_ready
from harness.workspace.sandbox import Mount, Sandbox, SandboxSpec, require_program
from harness.workspace.scratch import SOCKET_PARENT, scratch_folder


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
            await_ready("private Redis", process, socket.exists)
            yield socket
        finally:
            process.kill()
