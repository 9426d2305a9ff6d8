"""The install script, as far as it goes without changing the machine."""

import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import venv
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "deploy/install.sh"
NEEDED = "bash dirname realpath cut grep cat sha256sum ls rm python3 git rg bwrap redis-server setpriv"


def install(*arguments, **env):
    return subprocess.run([SCRIPT, *arguments], env={**os.environ, **env}, capture_output=True, text=True)


@pytest.mark.parametrize("arguments", [[], ["--venv"], ["--venv", "x", "--fast"]])
def test_wrong_arguments_get_the_usage(arguments):
    done = install(*arguments)

    assert done.returncode == 2 and "Usage:" in done.stderr


def test_a_folder_with_other_files_is_not_cleared(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")

    done = install("--venv", tmp_path)

    assert done.returncode == 2 and "holds other files" in done.stderr
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_only_what_is_missing_is_asked_for(tmp_path):
    for name in NEEDED.split():
        (tmp_path / name).symlink_to(shutil.which(name))

    done = install("--venv", tmp_path / "venv", PATH=str(tmp_path), PYTHON="python3")

    assert done.returncode == 2 and "there is no apt-get: socat. " in done.stderr


def test_uv_asks_the_index_that_pip_is_set_to_and_pip_takes_over_if_it_fails(tmp_path):
    clients = []

    class EmptyIndex(BaseHTTPRequestHandler):
        def do_GET(self):
            clients.append(self.headers["User-Agent"].partition("/")[0])
            self.send_error(404)

    # It borrows our pip and uv, which spares the test most of its time.
    folder = tmp_path / "venv"
    venv.create(folder, symlinks=True)
    next(folder.glob("lib/*/site-packages")).joinpath("ours.pth").write_text(sysconfig.get_path("purelib"))
    (folder / "bin/uv").symlink_to(Path(sys.executable).with_name("uv"))
    with ThreadingHTTPServer(("127.0.0.1", 0), EmptyIndex) as index:
        threading.Thread(target=index.serve_forever, daemon=True).start()
        (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = http://127.0.0.1:{index.server_port}/simple\n")
        done = install("--venv", folder, PIP_CONFIG_FILE=str(tmp_path / "pip.conf"), UV_NO_CACHE="1")
        index.shutdown()

    assert list(dict.fromkeys(clients)) == ["uv", "pip"]
    assert done.returncode == 2 and "so pip does" in done.stderr
