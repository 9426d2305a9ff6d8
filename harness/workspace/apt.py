"""The distribution's packages, for commands in the sandbox. This needs no root, and the host is not changed.

They are unpacked into a cached folder that the sandbox sees as /usr. Whatever else the host's /usr holds appears in
it as links, since an overlay mount would need a newer bubblewrap than most distributions have.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.core.package_settings import PROXY_VARIABLE
from harness.core.settings import Settings
from harness.core.text import listed, one_line
from harness.workspace.cache import Cache, fingerprint
from harness.workspace.limits import ResourceLimits
from harness.workspace.sandbox import SYSTEM_PATH, Mount, Sandbox, SandboxSpec
from harness.workspace.scratch import scratch_folder

PACKAGE_NAME = r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]"
"""Leaves no room for an option, a path, or the final `-` by which apt removes a package."""

_USR, _HOSTS_USR = Path("/usr"), Path("/run/host/usr")
_INSTALLED = Path("/var/lib/dpkg/status")
_SECONDS = 1800
_LIMITS = ResourceLimits(memory_mb=4096, processes=256, disk_mb=8192)
# Arguments: the folder to fill, then the packages. apt keeps its lists and downloads in the sandbox's own /tmp.
_FETCH = r"""
cd "$1"; shift
mkdir -p /tmp/lists/partial /tmp/cache/archives/partial usr etc
apt() {
  apt-get -qq -y -o Dir::State::lists=/tmp/lists -o Dir::Cache=/tmp/cache -o Debug::NoLocking=1 \
    -o Dir::Cache::pkgcache=pkgcache.bin -o Dir::State::extended_states=/tmp/states \
    -o APT::Cmd::Pattern-Only=1 -o APT::Install-Recommends=0 -o Acquire::Languages=none -o Acquire::Retries=1 "$@"
}
apt update --error-on=any || { ls /tmp/lists/*Packages* >/dev/null 2>&1 || exit; }
known=()
: > unknown
for name; do
  if apt --simulate install "$name" >/dev/null 2>&1; then known+=("$name"); else echo "$name" >> unknown; fi
done
apt --download-only install "${known[@]}"
for folder in bin sbin lib lib64; do mkdir "usr/$folder"; ln -s "usr/$folder" "$folder"; done
shopt -s nullglob
for package in /tmp/cache/archives/*.deb; do
  dpkg-deb --fsys-tarfile "$package" |
    tar -x --keep-directory-symlink --no-same-permissions --exclude=./usr/share/doc --exclude=./usr/share/man
done
"""


class AptError(QuerywrightError):
    """The packages could not be had. The message names them."""


@dataclass(frozen=True)
class SystemPackages:
    mounts: Sequence[Mount]
    unknown: Sequence[str]
    """Those that this machine's distribution does not have under that name."""


def missing_packages(names: Sequence[str]) -> list[str]:
    """Those that the host has not installed. Without dpkg there is no telling, so that is all of them."""
    names = sorted({name for name in names if re.fullmatch(PACKAGE_NAME, name)})
    if not (names and (query := shutil.which("dpkg-query", path=SYSTEM_PATH))):
        return names
    command = [query, "--show", "--showformat=${db:Status-Status} ${Package}\n", *names]
    rows = subprocess.run(command, capture_output=True, text=True, env={}, check=False).stdout.splitlines()
    return [name for name in names if f"installed {name}" not in rows]


@contextmanager
def system_packages(
    names: Sequence[str], sandbox: Sandbox, settings: Settings, progress: Callable[[str], None]
) -> Iterator[SystemPackages]:
    """The missing packages, with what they need. No package's script runs, so all repositories share the folder."""
    if not (names := missing_packages(names)):
        yield SystemPackages((), ())
        return
    if not (sandbox.isolated and _INSTALLED.exists() and shutil.which("apt-get", path=SYSTEM_PATH)):
        lacking = "apt" if sandbox.isolated else "the sandbox"
        raise AptError(f"Without {lacking}, the system packages {listed(names)} cannot be supplied. Install them.")

    def build(folder: Path) -> None:
        progress(f"Downloading the system packages {listed(names)}, which happens once")
        _fetch(names, folder, sandbox)
        libraries = sorted({f"/{path.parent.relative_to(folder)}" for path in folder.glob("usr/lib/**/lib*.so.*")})
        _link_the_rest(folder / "usr", _USR)
        _index_libraries(folder, libraries, sandbox)

    # What is installed decides both which dependencies are missing and where the links lead.
    key = fingerprint(_INSTALLED.read_text(errors="replace"), *names)
    with Cache(settings.cache_folder).entry("apt", key, build) as folder:
        settings_files = [path for path in sorted((folder / "etc").iterdir()) if _is_new_setting(path)]
        mounts = [*_usr_mounts(folder), *(Mount(path, Path("/etc", path.name)) for path in settings_files)]
        yield SystemPackages(mounts, (folder / "unknown").read_text().split())


def _fetch(names: list[str], folder: Path, sandbox: Sandbox) -> None:
    """Only the host's apt runs here, on the host's sources, so it may have the network and /etc."""
    env = {name: value for name, value in os.environ.items() if PROXY_VARIABLE.fullmatch(name) or name == "APT_CONFIG"}
    seen = [Path("/etc"), _INSTALLED.parent, Path("/etc/resolv.conf").resolve()]
    seen += [Path(env["APT_CONFIG"]).absolute().parent] if "APT_CONFIG" in env else []
    mounts = [*(Mount(path) for path in seen if path.exists()), Mount(folder, writable=True)]
    with scratch_folder() as scratch:
        spec = SandboxSpec(scratch, mounts, env=env, network=True, limits=_LIMITS)
        done = sandbox.start(["bash", "-euo", "pipefail", "-c", _FETCH, "apt", str(folder), *names], spec)
        if not (ended := done.finish(_SECONDS)).ok:
            # A source's address may hold a login.
            cause = re.sub(r"\w+://\S+", "…", next(iter(re.findall(r"(?m)^E: (.*)", ended.output)), ended.ending))
            raise AptError(
                f"The cache lacks the system packages {listed(names)}, which could not be fetched "
                f"({one_line(cause, 200)}). Run once with a network, or install them."
            )


def _link_the_rest(ours: Path, place: Path) -> None:
    """Add the entries of the host's folder `place` that no package has replaced."""
    for theirs in place.iterdir() if os.access(place, os.R_OK) else ():
        entry = ours / theirs.name
        if not os.path.lexists(entry):
            # A link keeps its text, so that it leads to a file that a package has replaced.
            hosts = os.path.relpath(_HOSTS_USR / theirs.relative_to(_USR), place)
            entry.symlink_to(theirs.readlink() if theirs.is_symlink() else hosts)
        elif entry.is_dir() and not entry.is_symlink() and theirs.is_dir():
            _link_the_rest(entry, theirs)


def _index_libraries(folder: Path, libraries: Sequence[str], sandbox: Sandbox) -> None:
    """Also the folders of libraries, such as BLAS, that only a package's script would link into the usual one."""
    with scratch_folder() as scratch:
        spec = SandboxSpec(scratch, _usr_mounts(folder))
        (scratch / "tmp").mkdir()
        (scratch / "tmp/ld.so.conf").write_text("\n".join(["include /etc/ld.so.conf", *libraries]))
        command = ["ldconfig", "-X", "-i", "-f", "/tmp/ld.so.conf", "-C", "/tmp/ld.so.cache"]
        if not (done := sandbox.start(command, spec).finish(_SECONDS)).ok:
            raise AptError(f"The system packages' libraries could not be indexed: {one_line(done.output)}")
        shutil.copyfile(scratch / "tmp/ld.so.cache", folder / "etc/ld.so.cache")


def _usr_mounts(folder: Path) -> list[Mount]:
    return [Mount(folder / "usr", _USR), Mount(_USR, _HOSTS_USR)]


def _is_new_setting(path: Path) -> bool:
    """A link is left out, since mounting it would bring in what it leads to on the host."""
    return path.name == "ld.so.cache" or not (path.is_symlink() or os.path.lexists(Path("/etc", path.name)))
