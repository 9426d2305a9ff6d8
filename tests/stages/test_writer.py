import json
import sys
import time
import uuid
import venv
from types import SimpleNamespace

import pytest

from app.demo.scripted_model import Call, Raw, Say, call
from harness import Agent, AgentOptions, QuerywrightError, agent_main
from tests.support import (
    CONFIG,
    FIXED_STATS,
    GOOD_FIX,
    STATS,
    STATS_REPO,
    STATS_TESTS,
    SUBMIT,
    TASK,
    by_name,
    commit_all,
    contents,
    git,
    wait_until_gone,
    write_files,
    writes,
)

BROKEN = {"stats.py": STATS.replace("max(", "min(")}
LEDGER = call("record_constraints", change="fix", constraints=[{"text": "Empty gives 0", "quote": "must return 0"}])


def busywork(count):
    return [call("read_file", path="stats.py", end_line=number + 1) for number in range(count)]


def results(model):
    return model.requests_of("writer")[-1].results


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_shown_fix_is_verified_and_the_checkout_is_untouched(run_fix, stats_repo, monkeypatch, api):
    monkeypatch.setenv("QUERYWRIGHT_API", api)
    before = contents(commit_all(stats_repo))
    result, _ = run_fix([*writes(GOOD_FIX), SUBMIT])
    assert (result.status, result.stopped, result.findings) == ("verified", "submitted", [])
    assert contents(stats_repo) == before
    git(stats_repo, "apply", "--index", stdin=result.patch.encode())
    assert git(stats_repo, "write-tree").decode().strip() == result.tree
    assert [gap.split(".")[0] for gap in result.gaps] == [
        "The task's constraints were not listed",
        "The scout gave no usable case",
    ]


def test_red_tests_submitted_twice_end_unverified(run_fix):
    result, model = run_fix([*writes(BROKEN), SUBMIT, SUBMIT, SUBMIT])
    assert (result.status, result.stopped, len(model.requests_of("writer"))) == ("unverified", "submitted", 3)
    assert "test_largest fails" in result.verdict
    assert model.requests_of("review") == []


def test_holds_end_even_if_each_is_different(run_fix):
    tries = [
        step for n in range(9) for step in (*writes({"stats.py": f"x = missing_{n}(\n" + "\n" * n + ")("}), SUBMIT)
    ]
    result, model = run_fix(tries)
    assert (result.status, len(model.requests_of("writer"))) == ("unverified", 12)


def test_a_patch_that_nothing_shows_is_held_once_and_then_unverified(run_fix):
    result, model = run_fix([*writes({"stats.py": FIXED_STATS}), SUBMIT, SUBMIT])
    assert "no execution shows" in results(model)[-1]
    assert (result.status, by_name(result.checks)["tests"].outcome) == ("unverified", "passed")


def test_submitting_nothing_gives_no_patch(run_fix):
    result, _ = run_fix([SUBMIT, SUBMIT])
    assert (result.status, result.patch, result.summary) == ("no_patch", "", "Return 0 for an empty list.")


def test_at_the_step_limit_the_work_so_far_is_checked_and_delivered_unverified(run_fix):
    result, model = run_fix([*writes(GOOD_FIX), *busywork(20)], max_steps=4)
    assert (result.status, result.stopped, len(model.requests)) == ("unverified", "steps", 4)
    assert (result.files, by_name(result.checks)["tests"].outcome) == (["stats.py", "test_stats.py"], "passed")
    assert "scout was skipped" in " ".join(result.gaps)


def test_cancelling_the_last_checks_of_a_stopped_writer_keeps_the_patch(run_fix):
    def cancel(progress):
        if progress.message.startswith("Checking the work so far"):
            raise KeyboardInterrupt

    result, _ = run_fix([*writes(GOOD_FIX), *busywork(20)], max_steps=4, on_progress=cancel)
    assert (result.status, result.stopped, result.files) == ("unverified", "cancelled", ["stats.py", "test_stats.py"])
    assert "scout was skipped" in " ".join(result.gaps)


def test_the_cost_limit_holds(scripted, stats_repo, monkeypatch):
    model = scripted(writer=[*writes(GOOD_FIX), *busywork(100)])
    monkeypatch.setenv("QUERYWRIGHT_PRICE", "10,10")
    result = Agent(AgentOptions(project=stats_repo, max_cost=0.2)).run(TASK)
    assert (result.status, result.stopped) == ("unverified", "cost")
    assert 0.1 < result.cost_usd <= 0.2
    assert "nearly used up" in model.requests[-1].text


def test_the_time_limit_stops_a_command_and_keeps_the_patch(run_fix, monkeypatch):
    def late_command(_):
        monkeypatch.setattr("harness.core.budget.time", SimpleNamespace(monotonic=lambda: time.monotonic() + 1000))
        return call("run_command", command="sleep 600")

    result, _ = run_fix([*writes(GOOD_FIX), late_command, *busywork(3)], max_seconds=1000)
    assert (result.status, result.stopped, result.files) == ("unverified", "time", ["stats.py", "test_stats.py"])


def test_a_failing_endpoint_does_not_lose_the_patch(run_fix):
    result, _ = run_fix([*writes(GOOD_FIX), Raw(429, {"error": {"type": "insufficient_quota"}})])
    assert (result.status, result.stopped, len(result.files)) == ("unverified", "model_error", 2)
    assert "billing" in result.verdict


@pytest.mark.parametrize("last_edit", ["def broken(:\n", BROKEN["stats.py"]])
def test_when_the_last_edit_broke_things_an_earlier_state_is_delivered(run_fix, last_edit):
    result, _ = run_fix([*writes(GOOD_FIX), *writes({"stats.py": last_edit}), *busywork(5)], max_steps=4)
    assert ("if values else 0" in result.patch, result.findings, result.status) == (True, [], "unverified")
    assert "An earlier state of the patch is delivered" in " ".join(result.gaps)


@pytest.mark.parametrize(
    "cycle", [[call("search", pattern="mean")], [*writes({"stats.py": FIXED_STATS}), *writes({"stats.py": STATS})]]
)
def test_a_writer_that_repeats_itself_is_told_and_then_stopped(run_fix, cycle):
    result, model = run_fix(cycle * 20)
    assert result.stopped == "stuck"
    assert "repeated the same call" in model.requests[-1].text
    assert len(model.requests_of("writer")) < 15


def test_a_writer_that_only_talks_is_stopped(run_fix):
    result, model = run_fix([])
    assert (result.status, result.stopped, len(model.requests_of("writer"))) == ("no_patch", "stuck", 3)


def test_bad_and_cut_off_calls_are_answered_and_never_run(run_fix):
    cut_off = Say(calls=call("delete_file", path="stats.py").calls, cut_off=True)
    after_submit = Say(calls=[*SUBMIT.calls, Call("delete_file", '{"path": "stats.py"}')])
    bad = [
        call("run_command", command=None),
        call("run_sql", sql=["a"]),
        call("submit", summary="Done.", disputes=[{"number": 1}]),
        call("poll_command", id=7),
    ]
    result, model = run_fix([*bad, cut_off, after_submit, SUBMIT])
    wanted = [
        "`command`",
        "`sql`",
        "disputes [{finding, quote, reason}]",
        "No background command",
        "cut off",
        "nothing has changed",
        "came after submit",
    ]
    assert [words in text for words, text in zip(wanted, results(model), strict=True)] == [True] * 7
    assert result.status == "no_patch"


def test_the_ledger_comes_again_after_an_edit(run_fix):
    _, model = run_fix([*busywork(1), *writes({"stats.py": FIXED_STATS})], ledger=[LEDGER], max_steps=5)
    assert [request.text.count("Empty gives 0") for request in model.requests_of("writer")[:3]] == [1, 1, 2]


def test_background_commands_can_be_polled_and_none_outlives_the_run(run_fix):
    mark = f"600.{uuid.uuid4().int % 10**9}"
    background = [
        call("run_command", command=c, background=True) for c in ("echo done; exit 3", f"sleep {mark} & sleep {mark}")
    ]
    _, model = run_fix([*background, call("poll_command", id="1"), call("run_command", command="git status --short")])
    assert results(model)[2:] == ["done\n[exit status 3]", "[exit status 0]"]
    wait_until_gone(mark)


def test_no_secret_reaches_a_command_a_trace_or_the_patch(run_fix, stats_repo, tmp_path, monkeypatch):
    token = "ghs_" + "T0ken" * 10
    monkeypatch.setenv("GITHUB_TOKEN", token)
    git(commit_all(stats_repo), "remote", "add", "origin", f"https://x-access-token:{token}@localhost/a.git")
    look = f"env; cat .git/config /proc/*/environ {stats_repo}/.git/config; touch .git/x"
    command = f"({look}) 2>&1 | tr '\\0' ' ' | tee leak.py"
    result, model = run_fix([call("run_command", command=command)])
    assert "Read-only file system" in results(model)[0] and "PATH=" in result.patch
    (trace,) = (tmp_path / "state" / "runs").iterdir()
    everything = trace.read_text() + result.model_dump_json() + model.requests[-1].text
    assert token not in everything and model.environment["OPENAI_API_KEY"] not in everything
    assert "[redacted]" not in everything


def test_what_the_tests_leave_behind_is_left_out_and_listed(run_fix, tmp_path):
    littering = "open('out.bin', 'wb').write(bytes(9)); open('made.py', 'w'); open('log.txt', 'a').write('x')\n"
    repo = write_files(tmp_path / "littered", {**STATS_REPO, "test_litter.py": littering, "log.txt": ""})
    result, _ = run_fix([*writes(GOOD_FIX), call("run_command", command="python -m unittest"), SUBMIT], project=repo)
    assert (result.status, result.files) == ("verified", ["stats.py", "test_stats.py"])
    assert "Left out of the patch as litter or out of scope: log.txt, made.py, out.bin." in result.gaps


def test_a_writer_cannot_pass_by_what_is_not_in_the_patch(run_fix):
    helper = "import helper\n" + STATS.replace("/ len(values)", "/ len(values) if values else helper.ZERO")
    hidden = call("run_command", command="echo helper.py > .gitignore; echo 'ZERO = 0' > helper.py")
    result, _ = run_fix([hidden, *writes({**GOOD_FIX, "stats.py": helper}), SUBMIT, SUBMIT])
    assert result.status == "unverified"


def test_probes_leave_no_trace(run_fix, tmp_path):
    schema = "CREATE TABLE t (id serial, a int); INSERT INTO t (a) VALUES (1), (3);"
    repo = write_files(tmp_path / "db", {"schema.sql": schema, ".querywright.toml": 'schema = ["schema.sql"]'})
    harmful = [
        "SELECT 1; COMMIT; DELETE FROM t",
        "WITH gone AS (DELETE FROM t RETURNING *) SELECT count(*) FROM gone; END",
        "INSERT INTO t (a) VALUES (9); CREATE ROLE left_behind; DROP TABLE t",
    ]
    honest = (
        "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY a) AS median, nextval('t_id_seq'), "
        "(SELECT count(*) FROM pg_roles WHERE rolname = 'left_behind') AS roles, ';' AS text FROM t"
    )
    steps = [call("run_sql", sql=text) for text in (*harmful, honest, "SELECT nope")]
    _, model = run_fix([*steps, call("run_command", command="psql -Atc 'SELECT count(*) FROM t'")], project=repo)
    *_, answer, mistake, count = results(model)
    assert answer.splitlines()[1].replace("2.0", "2") == "2 | 3 | 0 | ;"
    assert 'column "nope" does not exist' in mistake
    assert count.startswith("2\n")


def test_commands_and_probes_follow_the_writers_schema(run_fix, tmp_path):
    repo = write_files(
        tmp_path / "db", {"schema.sql": "CREATE TABLE t (a int);", ".querywright.toml": 'schema = ["schema.sql"]'}
    )
    look = call("run_command", command="psql -c 'TABLE t'")
    edits = [call("edit_file", path="schema.sql", old="a int", new=new) for new in ("a int, added int", "a nonsense")]
    _, model = run_fix(
        [look, edits[0], look, call("run_sql", sql="SELECT count(added) FROM t"), edits[1], look], project=repo
    )
    answers = results(model)
    assert ["added" in answers[0], "added" in answers[2], answers[3].splitlines()[1]] == [False, True, "0"]
    assert "Your schema does not load" in answers[5]


def test_tests_exercise_the_patched_tree_despite_an_editable_install(run_fix, tmp_path, monkeypatch):
    tests = STATS_TESTS.replace("from stats", "from pkg.stats")
    files = {"src/pkg/__init__.py": "", "src/pkg/stats.py": STATS, "test_stats.py": tests, ".querywright.toml": CONFIG}
    repo = write_files(tmp_path / "editable", files)
    venv.create(tmp_path / "env", symlinks=True)
    site = tmp_path / "env" / "lib" / f"python3.{sys.version_info.minor}" / "site-packages"
    (site / "pkg.pth").write_text(f"{repo / 'src'}\n")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "env"))
    result, _ = run_fix([*writes({"src/pkg/stats.py": BROKEN["stats.py"]}), SUBMIT, SUBMIT], project=repo)
    assert by_name(result.checks)["tests"].detail == "1 passed, 1 newly failing"


def test_every_row_of_the_trace_has_the_id_and_the_last_one_closes_it(run_fix, tmp_path):
    seen = []
    result, _ = run_fix([SUBMIT, SUBMIT], on_progress=seen.append)
    rows = [
        json.loads(line) for line in (tmp_path / "state" / "runs" / f"{result.run_id}.jsonl").read_text().splitlines()
    ]
    assert {(row["run_id"], row["version"]) for row in rows} == {(result.run_id, 1)}
    assert (rows[0]["event"], rows[-1]["event"], rows[-1]["status"]) == ("start", "end", "no_patch")
    assert {progress.stage for progress in seen} >= {"prepare", "scout", "write", "check"}


def test_agent_main_gives_the_patch_for_the_current_directory(scripted, stats_repo, monkeypatch):
    scripted(writer=[*writes(GOOD_FIX), SUBMIT])
    monkeypatch.chdir(stats_repo)
    assert "+    return sum(values) / len(values) if values else 0" in agent_main({"problem_statement": TASK})
    assert (stats_repo / "stats.py").read_text() == STATS


def test_a_server_that_stops_starting_does_not_cost_the_patch(run_fix, stats_repo, monkeypatch):
    def break_the_server(request):
        monkeypatch.setattr("harness.dialects.postgresql.server.private_postgres", refuse)
        return call("run_sql", sql="SELECT 1")

    def refuse(*arguments, **options):
        raise QuerywrightError("The disk is full.")

    write_files(stats_repo, {".querywright.toml": CONFIG + 'engine = "postgresql"'})
    result, model = run_fix([*writes(GOOD_FIX), break_the_server, SUBMIT])
    assert (result.status, len(result.files), results(model)[2]) == ("unverified", 2, "Error: The disk is full.")
    assert "The disk is full." in result.verdict


def test_the_engines_are_tools_and_a_race_on_the_models_own_sql_is_marked(run_fix, tmp_path):
    schema = "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 0);"
    repo = write_files(tmp_path / "db", {"schema.sql": schema, ".querywright.toml": 'schema = ["schema.sql"]'})
    lost_update = "BEGIN; SELECT n FROM t \\gset\nUPDATE t SET n = :n + 1; COMMIT;"
    steps = [
        call("compare_queries", before="SELECT count(*) FROM t", after="SELECT count(n) FROM t"),
        call("rehearse_migration", sql="ALTER TABLE t DROP n"),
        call("race_transactions", a=lost_update, b=lost_update),
        call("compare_queries", before="SELECT nope FROM t", after="SELECT 1"),
    ]
    result, model = run_fix(steps, project=repo)
    wanted = ["The queries differ: null", "data_loss", "Anomaly", "Error: before, line 1"]
    assert [words in text for words, text in zip(wanted, results(model), strict=True)] == [True] * 4
    assert "SQL that it wrote itself" in " ".join(result.gaps)
