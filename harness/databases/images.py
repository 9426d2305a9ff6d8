"""Saved copies of a server's data folder."""

import subprocess
from pathlib import Path


def copy_contents(source: Path, target: Path) -> None:
    subprocess.run(["cp", "-R", "--preserve=mode", "--reflink=auto", "-T", source, target], check=True)
