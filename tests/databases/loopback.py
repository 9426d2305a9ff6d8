import socket
import subprocess
import time
from contextlib import contextmanager

from harness.workspace.sandbox import free_port


@contextmanager
def loopback_port(unix_socket):
    """A port on 127.0.0.1 that leads to one of the test's own servers."""
    port = free_port()
    argv = ["socat", f"TCP4-LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,nodelay", f"UNIX-CONNECT:{unix_socket}"]
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as relay:
        try:
            while relay.poll() is None:
                with socket.socket() as attempt:
                    if attempt.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.01)
            yield port
        finally:
            relay.kill()
