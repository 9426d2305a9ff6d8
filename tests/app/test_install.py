"""The install script, as far as it goes without changing the machine."""

import os
import shutil
import subprocess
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
