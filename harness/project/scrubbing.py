"""Removes the operator's secrets from an environment that the setup command built, before any test can read it."""

import os
import re
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness.core.package_settings import PackageSecret
from harness.core.secrets import SHORTEST_SECRET, spellings
from harness.workspace.scratch import remove_tree

# Overwriting such a password wherever it stands would damage libraries that happen to hold the word.
_COULD_BE_A_WORD = re.compile(r"[A-Za-z_-]{,15}")
_CHUNK_BYTES = 2**23


def scrub(folder: Path, secrets: Iterable[PackageSecret]) -> None:
    """A secret in a file is overwritten by as many stars, which keeps compiled files whole. No link is followed."""
    texts = [text for secret in secrets for text in secret.texts]
    wanted = (text for text in texts if len(text) >= SHORTEST_SECRET and not _COULD_BE_A_WORD.fullmatch(text))
    forms = sorted({os.fsencode(form) for text in wanted for form in spellings(text)}, key=len, reverse=True)
    waiting = [folder] if forms else []
    while waiting:
        mode = (path := waiting.pop()).lstat().st_mode
        names = os.fsencode(f"{path.relative_to(folder)} {path.readlink() if stat.S_ISLNK(mode) else ''}")
        if any(form in names for form in forms):
            remove_tree(path) if stat.S_ISDIR(mode) else path.unlink()
        elif stat.S_ISDIR(mode):
            path.chmod(mode | stat.S_IRWXU)
            waiting += path.iterdir()
        elif stat.S_ISREG(mode):
            path.chmod(mode | stat.S_IRUSR | stat.S_IWUSR)
            _overwrite(path, forms)


def _overwrite(path: Path, forms: Sequence[bytes]) -> None:
    overlap = 2 * len(forms[0])
    with path.open("r+b") as file:
        for start in range(0, path.stat().st_size, _CHUNK_BYTES):
            file.seek(start)
            chunk = file.read(_CHUNK_BYTES + overlap)
            unwrapped = chunk.replace(b"\n", b"")
            for form in (form for form in forms if form in unwrapped):
                pattern = b"\n?".join(re.escape(bytes([byte])) for byte in form)
                chunk = re.sub(pattern, lambda match: b"*" * len(match[0]), chunk)
                file.seek(start)
                file.write(chunk)
