import io
import json
import os
import pty
import signal
import subprocess
import sys
import time
import uuid

import pytest

from app.cli import main
from app.demo.scripted_model import call
from harness.workspace.sandbox import free_port
from tests.support import (
    FIXED_STATS,
    GOOD_FIX,
    STATS,
    SUBMIT,
    TASK,
    commit_all,
    contents,
    processes_with,
    wait_until_gone,
    write_files,
    writes,
)

FIX = [sys.executable, "-I", "-m", "app", "fix"]


@pytest.fixture
def fix(monkeypatch, capsys):
    """Runs the command in this process, which spares its imports."""

    def run(*arguments, typed=None):
        monkeypatch.setattr(sys, "argv", ["querywright", "fix", *map(str, arguments)])
        if typed is not None:
            monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
            for stream in (sys.stdin, sys.stderr):
                monkeypatch.setattr(stream, "isatty", lambda: True)
        with pytest.raises(SystemExit) as ending:
            main()
        return subprocess.CompletedProcess(arguments, ending.value.code, *capsys.readouterr())

    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)


def test_json_has_the_promised_fields_and_progress_stays_apart(fix, scripted, stats_repo, tmp_path):
    model = scripted(writer=[*writes(GOOD_FIX), SUBMIT])
    (tmp_path / "task.md").write_bytes(b"\xef\xbb\xbf" + TASK.replace(". ", ".\r\n").encode())
    done = fix("--task-file", tmp_path / "task.md", "--repo", stats_repo, "--json", "--no-record")
    result = json.loads(done.stdout)
    assert (done.returncode, result["version"], result["status"], result["stopped"]) == (0, 1, "verified", "submitted")
    assert result.keys() >= {"patch", "cost_usd", "gaps", "constraints", "checks", "findings"}
    assert result["checks"][0].keys() >= {"name", "outcome", "detail"}
    assert "[write] create_file stats.py" in done.stderr
    assert "<task>\n" + TASK.replace(". ", ".\n") in model.requests[0].text
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize("has_git", [True, False])
def test_apply_keeps_uncommitted_work_and_says_how_to_undo(fix, scripted, stats_repo, has_git):
    write_files(stats_repo, {"stats.py": STATS.replace("\n", "\r\n").encode(), ".gitattributes": "* text=auto\n"})
    if has_git:
        commit_all(stats_repo)
    before = contents(
        write_files(stats_repo, {"notes.txt": "mine", "stats.py": (STATS + "# mine\n").replace("\n", "\r\n").encode()})
    )
    scripted(
        writer=[
            call("edit_file", path="stats.py", old="len(values)", new="len(values) if values else 0"),
            SUBMIT,
            SUBMIT,
        ]
    )
    done = fix(TASK, "--repo", stats_repo, "--apply")
    assert (done.returncode, "Not verified." in done.stdout) == (1, True)
    assert contents(stats_repo) == {**before, "stats.py": (FIXED_STATS + "# mine\n").replace("\n", "\r\n").encode()}
    subprocess.run(done.stdout.rpartition("To undo it: ")[2], shell=True, check=True)
    assert contents(stats_repo) == before


@pytest.mark.parametrize(("typed", "applied"), [("\n", False), ("Y\n", True), (None, True)])
def test_apply_asks_for_approval_in_a_terminal_and_only_says_so_elsewhere(fix, tmp_path, typed, applied):
    repo = write_files(tmp_path / "repo", {"auth.py": "def check(token):\n    return tokn\n"})
    done = fix("NameError: name 'tokn' is not defined", "--repo", repo, "--apply", "--json", typed=typed)
    assert ("tokn" not in (repo / "auth.py").read_text()) == applied
    assert json.loads(done.stdout)["needs_approval"] == ["It touches protected paths (authentication): auth.py."]
    assert "(authentication): auth.py." in done.stderr
    assert ("would have needed approval" if typed is None else "+    return token") in done.stderr


def test_a_folder_that_changed_meanwhile_is_left_alone_and_the_patch_is_kept(run_fix, stats_repo, tmp_path):
    def edit_meanwhile(request):
        write_files(stats_repo, {"stats.py": "mine\n"})
        return SUBMIT

    result, _ = run_fix([*writes(GOOD_FIX), edit_meanwhile], apply=True)
    assert (result.status, result.undo, "was not applied" in result.verdict) == ("unverified", "", True)
    assert "test_empty" not in (stats_repo / "test_stats.py").read_text()
    assert (tmp_path / "state" / "patches" / f"{result.run_id}.patch").read_text() == result.patch


def test_scope_limits_what_may_change(run_fix):
    steps = [*writes(GOOD_FIX), call("run_command", command="echo >> test_stats.py"), SUBMIT, SUBMIT]
    result, model = run_fix(steps, scope=["./stats.py"])
    assert result.files == ["stats.py"]
    assert "out of scope" in model.requests_of("writer")[-1].results[1]


def test_a_dry_run_changes_nothing_and_says_what_it_would_do(fix, scripted, stats_repo, tmp_path):
    model, before = scripted(), contents(stats_repo)
    done = fix(f"{TASK} No new files.", "--repo", stats_repo, "--dry-run", "--apply", "--max-cost", "0.5")
    assert (done.returncode, model.requests, contents(stats_repo)) == (0, [], before)
    assert all(words in done.stdout for words in ("python -m unittest", "$0.5", "No file may be added"))
    assert not (tmp_path / "state").exists()


@pytest.mark.parametrize(
    ("arguments", "environment", "words"),
    [
        ([TASK], {"OPENAI_API_KEY": ""}, "OPENAI_API_KEY is not set"),
        ([TASK], {"QUERYWRIGHT_MODEL": ""}, "QUERYWRIGHT_MODEL is not set"),
        ([TASK], {"OPENAI_BASE_URL": "localhost:80:80"}, "OPENAI_BASE_URL is not a URL"),
        ([TASK], {"OPENAI_BASE_URL": "http://127.0.0.1:{port}/v1"}, "Cannot reach the model"),
        ([TASK], {"QUERYWRIGHT_PRICE": "cheap"}, "QUERYWRIGHT_PRICE is not usable"),
        ([" \n"], {}, "The task is empty"),
        ([], {}, "The task is empty"),
        (["--task-file", "/missing"], {}, "Cannot read /missing"),
        ([TASK, "--max-cost", "nan"], {}, "--max-cost must be"),
        ([TASK, "--scope", "../elsewhere"], {}, "The scope"),
        ([TASK, "--repo", "/missing"], {}, "is not a folder"),
    ],
)
def test_what_cannot_run_is_one_line_and_exit_2(fix, scripted, stats_repo, monkeypatch, arguments, environment, words):
    scripted()
    for name, value in environment.items():
        monkeypatch.setenv(name, value.format(port=free_port()))
    done = fix("--repo", stats_repo, *arguments)
    (line,) = [line for line in done.stderr.splitlines() if not line.startswith("[")]
    assert (done.returncode, done.stdout, words in line) == (2, "", True)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_no_command_outlives_a_run_that_is_ended_from_outside(scripted, stats_repo, tmp_path, how):
    mark = f"600.{uuid.uuid4().int % 10**9}"
    scripted(writer=[*writes(GOOD_FIX), call("run_command", command=f"sleep {mark}; :")])
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([*FIX, TASK, "--repo", stats_repo, "--json"], stdout=subprocess.PIPE, env=environment) as run:
        while not processes_with(mark):
            assert run.poll() is None
            time.sleep(0.05)
        run.send_signal(how)
        output = run.stdout.read()
    wait_until_gone(mark)
    if how == signal.SIGTERM:
        result = json.loads(output)
        assert (run.returncode, result["stopped"], result["status"], len(result["files"])) == (
            1,
            "cancelled",
            "unverified",
            2,
        )
        assert not list(tmp_path.glob("*.scratch"))


def test_in_a_terminal_the_question_is_asked_there(tmp_path):
    repo = write_files(tmp_path / "repo", {"a.py": "def f(total1, total2):\n    return total\n"})
    ours, theirs = pty.openpty()
    os.write(ours, b"2\n")
    done = subprocess.run(
        [*FIX, "NameError: name 'total' is not defined", "--repo", repo],
        stdin=theirs,
        stderr=theirs,
        stdout=subprocess.PIPE,
    )
    assert b"2. Replace `total` with `total2` in a.py" in os.read(ours, 10_000)
    assert b"+    return total2" in done.stdout
    os.close(ours)
    os.close(theirs)
