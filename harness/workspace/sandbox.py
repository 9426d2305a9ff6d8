"""Runs commands under bubblewrap, where they see only what a `SandboxSpec` grants."""

import functools
import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.workspace.limits import ResourceLimits, ResourceMeter
from harness.workspace.process import OUTPUT_BYTES, Process

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# /etc also holds keys and passwords, so only what programs need in order to start is let in.
_ETC_PATTERNS = (
    "alternatives", "ld.so.*", "localtime", "timezone", "locale.alias", "os-release", "mime.types", "protocols",
    "services", "ssl/certs", "ssl/openssl.cnf", "fonts", "python3*", "perl", "java-*", "postgresql-common",
)  # fmt: skip
_USER_ID = "1000"
_NOBODY = 65534

# Arguments: pairs of port and socket, "--", then the command. It starts once every port listens.
# A subshell starts each forwarder, since a command that waits for all its children would never end with one among them.
_FORWARDER = r"""
while [ "$1" != -- ]; do
  listen="TCP4-LISTEN:$1,bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=256"
  forwarder=$(socat "$listen" "UNIX-CONNECT:$2" >/dev/null 2>&1 & echo $!)
  until grep -q "0100007F:$(printf %04X "$1") 00000000:0000 0A" /proc/net/tcp; do
    kill -0 $forwarder 2>/dev/null || { echo "cannot forward port $1" >&2; exit 125; }
    sleep 0.005
  done
  shift 2
done
shift
exec "$@"
"""


@dataclass(frozen=True)
class Mount:
    source: Path
    target: Path | None = None
    """Where commands see it, if not at `source`."""
    writable: bool = False


@dataclass(frozen=True)
class Forward:
    """A port on the command's own 127.0.0.1 that leads to a Unix socket outside."""

    port: int
    socket: Path


@dataclass(frozen=True)
class SandboxSpec:
    """All that a command can reach, besides the system's programs."""

    scratch: Path
    """An empty folder of the caller's, which backs the command's /tmp and home."""
    mounts: Sequence[Mount] = ()
    workdir: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    forwards: Sequence[Forward] = ()
    hostnames: Sequence[str] = ()
    """Names that resolve to 127.0.0.1, as a CI service's name would."""
    network: bool = False
    """Shares the host's network, with all its services. Never set this for a repository's code."""
    limits: ResourceLimits | None = None
    never_root: bool = False
    """For servers that refuse to run as root. Inside the sandbox nothing is root anyway."""


@dataclass(frozen=True)
class Sandbox:
    isolated: bool

    @classmethod
    def required(cls, settings: Settings) -> "Sandbox":
        """For untrusted code: refuses to go without isolation unless told to."""
        if settings.sandbox == "on" and (problem := sandbox_problem()):
            raise QuerywrightError(
                f"The sandbox does not work here ({problem}). Run deploy/install.sh, "
                "or set QUERYWRIGHT_SANDBOX=off on a machine that holds nothing worth protecting."
            )
        return cls(isolated=settings.sandbox == "on")

    @classmethod
    def if_available(cls, settings: Settings) -> "Sandbox":
        """For the user's own input, which they could have run themselves."""
        return cls(isolated=settings.sandbox == "on" and sandbox_problem() is None)

    def inside(self, mount: Mount) -> Path:
        """The path under which commands find a mount."""
        return mount.target if self.isolated and mount.target else mount.source

    def port(self, wanted: int) -> int:
        """The port to forward on. Without a network of its own, a command has to take any free one."""
        return wanted if self.isolated else free_port()

    def start(
        self, argv: Sequence[str], spec: SandboxSpec, *, split_errors: bool = False, output_bytes: int = OUTPUT_BYTES
    ) -> Process:
        _refuse_nul(argv, spec)
        temporary = Mount(spec.scratch / "tmp", Path("/tmp"), writable=True)
        home = Mount(spec.scratch / "home", Path("/home/sandbox"), writable=True)
        for mount in (temporary, home):
            mount.source.mkdir(parents=True, exist_ok=True)
        sockets = [Mount(forward.socket.parent, Path(f"/run/forward/{forward.port}")) for forward in spec.forwards]
        mounts = [temporary, home, *spec.mounts, *sockets]
        if spec.forwards:
            require_program("socat")
            pairs = [
                word
                for forward, mount in zip(spec.forwards, sockets, strict=True)
                for word in (str(forward.port), str(self.inside(mount) / forward.socket.name))
            ]
            argv = ["/bin/sh", "-c", _FORWARDER, "forwarder", *pairs, "--", *argv]
        env = {
            "PATH": SYSTEM_PATH,
            "HOME": str(self.inside(home)),
            "TMPDIR": str(self.inside(temporary)),
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            "NO_COLOR": "1",
            **spec.env,
        }
        workdir = spec.workdir or self.inside(home)
        writable = [mount.source for mount in mounts if mount.writable]
        start = functools.partial(
            Process,
            meter=ResourceMeter(spec.limits, writable) if spec.limits else None,
            split_errors=split_errors,
            output_bytes=output_bytes,
        )
        if not self.isolated:
            return start([*_unconfined(spec, writable), "--", *argv], env=env, cwd=workdir)
        _refuse_linked_targets(mounts)
        with ExitStack() as stack:
            handles: list[int] = []

            def hand_over(content: str) -> str:
                handles.append(handle := os.memfd_create("sandbox"))
                stack.callback(os.close, handle)
                os.pwrite(handle, os.fsencode(content), 0)
                return str(handle)

            # In bubblewrap's own environment a repository's LD_PRELOAD would act outside the sandbox,
            # and on its command line a password would be public.
            variables = hand_over("".join(f"--setenv\0{name}\0{value}\0" for name, value in env.items()))
            launcher = [*_bubblewrap(spec, mounts, workdir, hand_over), "--args", variables]
            return start([*launcher, "--", *argv], env={}, cwd=Path("/"), pass_fds=handles)


def own_python_mounts() -> list[Mount]:
    """What a sandboxed `sys.executable -I` needs in order to import the harness."""
    package = Path(__file__).resolve().parents[1]
    folders = {Path(sys.prefix), Path(sys.base_prefix), Path(sys.executable).resolve().parents[1], package}
    return [Mount(folder) for folder in sorted(folders)]


def require_program(name: str) -> str:
    if path := shutil.which(name, path=SYSTEM_PATH) or shutil.which(name):
        return path
    raise QuerywrightError(
        f"{name} is not installed. Run deploy/install.sh, or install it from your system's packages."
    )


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@functools.cache
def sandbox_problem() -> str | None:
    """Why bubblewrap cannot isolate commands on this machine, or None if it can."""
    try:
        probe = subprocess.run([*_isolation(), "--", "/bin/true"], capture_output=True, text=True, env={}, check=False)
    except QuerywrightError:
        return "bubblewrap is not installed"
    return None if probe.returncode == 0 else " ".join(probe.stderr.split()) or "bubblewrap failed"


def _refuse_nul(argv: Sequence[str], spec: SandboxSpec) -> None:
    """bubblewrap gets the variables as a list with NULs between its words, so one in a value would add options."""
    for name, value in (*spec.env.items(), (None, " ".join(argv))):
        if "\0" in f"{name}{value}":
            holder = "A command" if name is None else f"The variable {name!r}"
            raise QuerywrightError(f"{holder} holds a NUL character, which no program can be given. Remove it.")


def _refuse_linked_targets(mounts: Sequence[Mount]) -> None:
    """bubblewrap makes a mount's target while it still sees the host, and older releases follow a link to do so."""
    for outer in (mount for mount in mounts if mount.writable):
        root, place = outer.source.resolve(), outer.target or outer.source
        for target in (mount.target or mount.source for mount in mounts):
            if (
                target.is_relative_to(place)
                and Path(os.path.realpath(path := root / target.relative_to(place))) != path
            ):
                raise QuerywrightError(f"An earlier command left a link in the way of {target}, so no other can start.")


def _isolation() -> list[str]:
    words = [require_program("bwrap"), "--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL"]
    words += ["--uid", _USER_ID, "--gid", _USER_ID, "--hostname", "localhost"]
    for folder in map(Path, _SYSTEM_FOLDERS):
        if folder.is_symlink():
            words += ["--symlink", str(folder.readlink()), str(folder)]
        elif folder.exists():
            words += ["--ro-bind", str(folder), str(folder)]
    return [*words, "--proc", "/proc", "--dev", "/dev"]


@functools.cache
def _etc_files() -> list[Path]:
    return [path for pattern in _ETC_PATTERNS for path in Path("/etc").glob(pattern) if path.exists()]


def _bubblewrap(
    spec: SandboxSpec, mounts: Sequence[Mount], workdir: Path, hand_over: Callable[[str], str]
) -> list[str]:
    words = _isolation()
    for path in _etc_files():
        words += ["--ro-bind", str(path), str(path)]
    made_up = {
        "passwd": f"sandbox:x:{_USER_ID}:{_USER_ID}::/home/sandbox:/bin/bash\n",
        "group": f"sandbox:x:{_USER_ID}:\n",
        "hosts": f"127.0.0.1 localhost {' '.join(spec.hostnames)}\n",
        # Nothing answers there, but DNS libraries raise an unexpected error if the file is missing.
        "resolv.conf": "nameserver 127.0.0.1\noptions timeout:1 attempts:1\n",
    }
    if spec.network:
        words.append("--share-net")
    for name, content in made_up.items():
        words += ["--ro-bind-data", hand_over(content), f"/etc/{name}"]
    # A mount hides what lies under its target, so the outer ones go first.
    for mount in sorted(mounts, key=lambda mount: len((mount.target or mount.source).parts)):
        if mount.source.is_relative_to("/usr") and not (mount.target or mount.writable):
            continue  # It is there already, and would hide the system packages that were added to /usr.
        words += ["--bind" if mount.writable else "--ro-bind", str(mount.source), str(mount.target or mount.source)]
    return [*words, "--remount-ro", "/", "--chdir", str(workdir)]


def _unconfined(spec: SandboxSpec, writable: Sequence[Path]) -> list[str]:
    words = [require_program("setpriv"), "--pdeathsig", "KILL"]
    if spec.never_root and os.geteuid() == 0:
        subprocess.run(["chown", "-R", f"{_NOBODY}:{_NOBODY}", spec.scratch, *writable], check=True)
        words += [f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
    return words
