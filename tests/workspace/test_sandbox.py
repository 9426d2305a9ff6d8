import os
import signal
import socket
import threading
import tracemalloc
import uuid
from pathlib import Path

import pytest

from harness.core.errors import QuerywrightError
from harness.core.settings import Settings
from harness.workspace.limits import ResourceLimits
from harness.workspace.sandbox import Forward, Mount, Sandbox, SandboxSpec
from harness.workspace.scratch import SOCKET_PARENT, scratch_folder
from tests.support import wait_until_gone


@pytest.fixture
def shell(sandbox, tmp_path):
    def run(command, seconds=60, using=sandbox, **spec):
        return using.start(["bash", "-c", command], SandboxSpec(tmp_path / "cell", **spec)).finish(seconds)

    return run


def unique_sleep():
    return f"600.{uuid.uuid4().int % 10**9}"


def test_a_command_sees_none_of_our_environment_files_or_processes(shell, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-that-must-stay-outside")
    (tmp_path / "key.pem").write_text("a-key-that-must-stay-outside")
    done = shell(f"env; cat /proc/*/environ /proc/*/cmdline {tmp_path}/key.pem; ls {Path.home()} /etc/shadow; id -u")
    assert "must-stay-outside" not in done.output
    assert "pytest" not in done.output.replace(str(tmp_path), "")
    assert done.output.count("No such file") >= 3
    assert done.output.split()[-1] == "1000"


def test_only_writable_mounts_can_be_written(shell, tmp_path):
    for name in ("open", "closed"):
        (tmp_path / name).mkdir()
    mounts = [Mount(tmp_path / "open", Path("/open"), writable=True), Mount(tmp_path / "closed", Path("/closed"))]
    done = shell("touch /open/a /closed/a /usr/a /a", mounts=mounts)
    assert done.output.count("Read-only file system") == 3
    assert (tmp_path / "open" / "a").exists()


def test_a_link_that_a_command_leaves_does_not_move_the_next_ones_mounts(shell, tmp_path):
    (tmp_path / "tools").mkdir()
    mounts = [Mount(tmp_path / "tools", Path("/tmp/parent/tools"))]
    assert shell("mv /tmp/parent /tmp/moved && ln -s moved /tmp/parent", mounts=mounts).ok
    with pytest.raises(QuerywrightError, match="left a link"):
        shell("true", mounts=mounts)


def test_a_loader_variable_acts_only_inside(shell):
    # The loader complains once for each program that it starts with the variable.
    assert shell(":", env={"LD_PRELOAD": "/missing.so"}).output.count("missing.so") == 1


def test_the_network_holds_only_the_forwarded_ports(shell):
    with (
        socket.create_server(("127.0.0.1", 0)) as outside,
        scratch_folder(SOCKET_PARENT) as folder,
        socket.create_server(str(folder / "s"), family=socket.AF_UNIX) as forwarded,
    ):

        def greet():
            with forwarded.accept()[0] as connection:
                connection.sendall(b"hello\n")

        threading.Thread(target=greet, daemon=True).start()
        command = f"cat </dev/tcp/db/5432; cat </dev/tcp/127.0.0.1/{outside.getsockname()[1]}"
        done = shell(command, forwards=[Forward(5432, folder / "s")], hostnames=["db"])
    assert done.output.startswith("hello")
    assert "Connection refused" in done.output


def test_a_command_has_no_children_that_it_did_not_start(shell):
    with scratch_folder(SOCKET_PARENT) as folder, socket.create_server(str(folder / "s"), family=socket.AF_UNIX):
        waits = "exec perl -e 'alarm 5; print wait'"
        assert shell(waits, forwards=[Forward(5432, folder / "s")]).output == "-1"


@pytest.mark.parametrize("isolated", [True, False])
def test_a_command_past_its_time_returns_its_output_and_leaves_nothing(shell, isolated):
    mark = unique_sleep()
    done = shell(f"echo begun; sleep {mark} & setsid sleep {mark} & sleep {mark}", 1, Sandbox(isolated))
    assert (done.output, done.ok) == ("begun\n", False)
    assert "longer than 1 s" in done.ending
    wait_until_gone(mark)


def test_a_daemon_ends_with_its_command(shell):
    mark = unique_sleep()
    assert shell(f"(setsid nohup sleep {mark} >/dev/null 2>&1 &); sleep 0.1").ok
    wait_until_gone(mark)


def test_a_daemon_that_keeps_the_output_open_neither_delays_nor_cuts_it(shell):
    mark = unique_sleep()
    done = shell(f"setsid -w sh -c 'sleep {mark} & echo $!'; seq 3000", using=Sandbox(isolated=False))
    daemon, *numbers = done.output.split()
    os.kill(int(daemon), signal.SIGKILL)
    assert numbers == [str(number) for number in range(1, 3001)]


def test_output_is_capped_while_it_is_read(shell):
    tracemalloc.start()
    done = shell("echo first; head -c 200000000 /dev/zero | tr '\\0' x; echo; echo last")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert done.output.startswith("first\n") and done.output.endswith("\nlast\n")
    assert "bytes left out" in done.output
    assert peak < 5_000_000


@pytest.mark.parametrize(
    ("command", "limits", "reason"),
    [
        ("x=$(head -c 80000000 /dev/zero | tr '\\0' x); sleep 30; :", ResourceLimits(memory_mb=40), "40 MB of memory"),
        ("for i in $(seq 30); do sleep 30 & done; wait", ResourceLimits(processes=10), "10 processes"),
        (
            "for i in $(seq 200); do head -c 5000000 /dev/zero >/tmp/$i; sleep 0.05; done",
            ResourceLimits(disk_mb=20),
            "20 MB of disk",
        ),
    ],
)
def test_a_command_past_a_limit_is_stopped(shell, command, limits, reason):
    assert reason in shell(command, limits=limits).ending


def test_untrusted_code_is_refused_without_a_sandbox_unless_told(monkeypatch):
    monkeypatch.setattr("harness.workspace.sandbox.sandbox_problem", lambda: "no user namespaces")
    with pytest.raises(QuerywrightError, match=r"no user namespaces.*QUERYWRIGHT_SANDBOX=off"):
        Sandbox.required(Settings())
    assert not Sandbox.required(Settings(sandbox="off")).isolated
