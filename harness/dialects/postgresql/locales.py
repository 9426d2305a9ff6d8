"""Compiled locales, such as the official image's en_US.utf8, which few machines have and only root could add."""

import mmap
import platform
import re
import shutil
import struct
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.core.text import one_line
from harness.workspace.cache import Cache, fingerprint
from harness.workspace.conda import conda_prefix

SOURCES = Path("/usr/share/i18n/locales")

_BUILT_IN = re.compile(r"(?i)C|POSIX|C\.UTF-?8")
_NAME = re.compile(r"([a-z]{2,3}_[A-Z]{2})\.(?i:UTF-?8)")
# The sort order last changed thoroughly in this release of glibc.
_SYSROOT = f"sysroot_linux-{platform.machine().replace('x86_64', '64')} 2.28.*"
# In the order of a record in glibc's locale archive, which has a slot for LC_ALL too.
_CATEGORIES = (
    "LC_CTYPE", "LC_NUMERIC", "LC_TIME", "LC_COLLATE", "LC_MONETARY", "LC_MESSAGES/SYS_LC_MESSAGES", None, "LC_PAPER",
    "LC_NAME", "LC_ADDRESS", "LC_TELEPHONE", "LC_MEASUREMENT", "LC_IDENTIFICATION",
)  # fmt: skip


@contextmanager
def compiled_locales(
    names: Iterable[str], settings: Settings, progress: Callable[[str], None]
) -> Iterator[Path | None]:
    """A folder for LOCPATH, or None if the C library has them all built in."""
    languages = sorted({_language(name) for name in names if not _BUILT_IN.fullmatch(name)})

    def build(folder: Path) -> None:
        for language in languages:
            target = folder / f"{language}.utf8"
            if (SOURCES / language).is_file() and (localedef := shutil.which("localedef")):
                _compile(localedef, language, target)
            else:
                with conda_prefix([_SYSROOT], settings, progress) as prefix:
                    _unpack(next(prefix.glob("*/sysroot/usr/lib*/locale/locale-archive.tmpl")), target)
        # initdb makes a collation, such as "en_US", of each name that `locale -a` lists, and that ignores LOCPATH.
        listing = " ".join(["C", "C.utf8", "POSIX", *(f"{language}.utf8" for language in languages)])
        (folder / "locale").write_text(f"#!/bin/sh\nprintf '%s\\n' {listing}\n")
        (folder / "locale").chmod(0o755)

    if not languages:
        yield None
        return
    with Cache(settings.cache_folder).entry("locales", fingerprint(*platform.libc_ver(), *languages), build) as folder:
        yield folder


def _language(name: str) -> str:
    if not (match := _NAME.fullmatch(name)):
        raise QuerywrightError("Only locales of the form en_US.UTF-8 can be provided.")
    return match[1]


def _compile(localedef: str, language: str, target: Path) -> None:
    argv = [localedef, "--inputfile", language, "--charmap", "UTF-8", str(target)]
    if (done := subprocess.run(argv, capture_output=True, text=True, cwd="/", check=False)).returncode:
        raise QuerywrightError(f"localedef failed: {one_line(done.stderr)}")


def _unpack(archive: Path, target: Path) -> None:
    """Take one locale out of an archive, whose format is in glibc's locale/locarchive.h."""
    wanted = target.name.encode() + b"\0"
    with archive.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        table, _, size = struct.unpack_from("=3I", data, 8)
        entries = struct.iter_unpack("=3I", data[table : table + 12 * size])
        record = next((at for _, name, at in entries if at and data[name : name + len(wanted)] == wanted), None)
        if record is None:
            raise QuerywrightError(f"There is no locale {target.name}.")
        for index, category in enumerate(_CATEGORIES):
            start, length = struct.unpack_from("=2I", data, record + 4 + 8 * index)
            if category:
                (target / category).parent.mkdir(parents=True, exist_ok=True)
                (target / category).write_bytes(data[start : start + length])
