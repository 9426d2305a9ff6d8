import hashlib
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from harness.languages.python.installers import _POETRY

# Fails as an old Poetry does behind a mirror, until the package is there.
POETRY = """case "$*" in
  *--dry-run*) echo "  - Installing tiny (1.0)";;
  *) ls site/tiny.py;;
esac"""


@pytest.mark.parametrize("is_genuine", [True, False])
def test_a_locked_version_comes_from_the_index_only_with_its_hash(tmp_path, is_genuine):
    wheel = tmp_path / "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as files:
        files.writestr("tiny.py", "")
        files.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        files.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        files.writestr("tiny-1.0.dist-info/RECORD", "")
    digest = hashlib.sha256(wheel.read_bytes() if is_genuine else b"another").hexdigest()
    (tmp_path / "poetry.lock").write_text(f'files = [{{file = "{wheel.name}", hash = "sha256:{digest}"}}]\n')
    (tmp_path / "poetry.sh").write_text(POETRY)
    (tmp_path / "uv.toml").write_text('[pip]\ntarget = "site"\nno-index = true\nfind-links = ["."]\n')
    env = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "UV_NO_CACHE": "1"}
    script = _POETRY.format(poetry="sh poetry.sh")
    done = subprocess.run(["sh", "-c", script, "poetry", "install"], cwd=tmp_path, env=env, capture_output=True)
    assert (done.returncode == 0, b"Hash mismatch" in done.stderr) == (is_genuine, not is_genuine), done.stderr
