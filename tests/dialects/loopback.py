import subprocess
import time
from contextlib import contextmanager

import psutil


@contextmanager
def loopback_port(unix_socket):
    """A port on 127.0.0.1 that leads to one of the test's own servers."""
    # socat picks it, since another test could take a port between our choosing it and socat's start.
    argv = ["socat", "TCP4-LISTEN:0,bind=127.0.0.1,fork,nodelay", f"UNIX-CONNECT:{unix_socket}"]
    with psutil.Popen(argv, stderr=subprocess.DEVNULL) as relay:
        try:
            while not (listening := [each for each in relay.net_connections() if each.status == psutil.CONN_LISTEN]):
                assert relay.poll() is None
                time.sleep(0.01)
            yield listening[0].laddr.port
        finally:
            relay.kill()
