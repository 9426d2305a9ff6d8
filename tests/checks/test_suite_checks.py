import re

import pytest

from app.demo.show import sample_files
from harness.checks.suite import launcher, runner, sides
from harness.checks.suite.observe import Observed, RunOptions
from harness.checks.suite.observe import TestResult as Ended
from harness.checks.suite.retries import Retried, retry
from harness.core.text import tail
from harness.workspace.process import Completed
from tests.checks.conftest import patched
from tests.support import (
    CONFIG,
    EMPTY_TEST,
    FIXED_STATS,
    GOOD_FIX,
    STATS,
    STATS_REPO,
    STATS_TESTS,
    by_name,
    unexamined,
)

PYTEST = 'test = "PYTHONPATH=. python -m pytest -x"\n[env]\nPYTEST_DISABLE_PLUGIN_AUTOLOAD = "1"\n'
OLD_FAILURE = "\n    def test_old(self):\n        self.fail('always')\n"
EXPECTED_FAILURE = "\n    @unittest.expectedFailure\n    def test_known(self):\n        self.fail()\n"
BROKEN_LARGEST = FIXED_STATS.replace("max(", "min(")
both_runners = pytest.mark.parametrize("config", [CONFIG, PYTEST], ids=["unittest", "pytest"])


def messages(verification):
    return " ".join(finding.message for finding in verification.findings)


def outcomes(verification):
    return {check.name: check.outcome for check in verification.checks}


@both_runners
def test_old_failures_are_kept_apart_from_new(verify_patch, config):
    files = {**STATS_REPO, "test_stats.py": STATS_TESTS + OLD_FAILURE + EXPECTED_FAILURE, ".querywright.toml": config}
    checked = verify_patch(files, {"stats.py": BROKEN_LARGEST})
    tests = by_name(checked.checks)["tests"]
    assert [name[-8:] for name in tests.old_failures] == ["test_old"]
    assert [name[-12:] for name in tests.new_failures] == ["test_largest"]
    assert tests.detail == "1 passed, 1 newly failing, 1 failing on the base too, 1 expected to fail"
    (finding,) = checked.findings
    assert (finding.path, finding.line, "1 != 3" in finding.witness) == ("test_stats.py", 11, True)
    assert finding.message.endswith("on the patch it failed twice by itself; on the base it passed twice by itself.")


@both_runners
def test_a_new_test_that_fails_on_the_base_shows_the_purpose(verify_patch, config):
    checked = verify_patch({**STATS_REPO, ".querywright.toml": config}, GOOD_FIX)
    assert set(outcomes(checked).values()) == {"passed"}
    assert "test_empty" in by_name(checked.checks)["purpose shown"].detail
    assert checked.gaps == []


def new_test(body):
    return {
        "test_new.py": f"import unittest\n\nclass New(unittest.TestCase):\n    def test_new(self):\n        {body}\n"
    }


ADDS_A_NAME = {"stats.py": STATS + "\n\ndef safe_mean(values):\n    return 0\n"}


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ({"stats.py": FIXED_STATS}, "No case or test fails on the base"),
        ({"stats.py": FIXED_STATS, **new_test("self.assertEqual(0, 0)")}, "No case or test fails on the base"),
        (
            {"stats.py": FIXED_STATS, **new_test("assert 'else 0' in open('stats.py').read()")},
            "None of the changed code",
        ),
        ({**ADDS_A_NAME, **new_test("import stats; assert stats.safe_mean([]) == 0")}, "only for lack of `safe_mean`"),
    ],
)
def test_what_does_not_show_the_purpose(verify_patch, edits, reason):
    purpose = by_name(verify_patch(STATS_REPO, edits).checks)["purpose shown"]
    assert (purpose.outcome, reason in purpose.detail) == ("failed", True)


@both_runners
@pytest.mark.parametrize(("kind", "outcome"), [("feature", "passed"), ("fix", "failed")])
def test_only_a_feature_may_be_shown_by_a_name_that_it_adds(verify_patch, config, kind, outcome):
    test = "from stats import safe_mean\n" + new_test("assert safe_mean([]) == 0")["test_new.py"]
    checked = verify_patch({**STATS_REPO, ".querywright.toml": config}, {**ADDS_A_NAME, "test_new.py": test}, kind=kind)
    assert outcomes(checked)["purpose shown"] == outcome


def test_changed_sql_must_reach_the_server(verify_patch):
    files, path = sample_files(), "shop/queries/customer_revenue.sql"
    test = new_test(
        f"assert 'DISTINCT' in open('{path}').read(); import psycopg; psycopg.connect().execute('SELECT 1')"
    )
    edits = {path: files[path].decode().replace("SUM(o", "SUM(DISTINCT o"), "tests/test_new.py": test["test_new.py"]}
    assert "never reached the database" in by_name(verify_patch(files, edits).checks)["purpose shown"].detail


def test_tests_that_never_touch_the_server_are_no_database_evidence(verify_patch):
    files = {
        **STATS_REPO,
        "schema.sql": "CREATE TABLE t (a int);",
        ".querywright.toml": CONFIG + 'schema = ["schema.sql"]',
    }
    checked = verify_patch(files, GOOD_FIX)
    assert "saw no statement" in " ".join(checked.gaps) and "sent no statement" in unexamined(checked.account())
    broken = verify_patch(files, {"schema.sql": "\nCREATE TABLE t (a nonsense);"})
    assert [finding.kind for finding in broken.findings] == ["schema"]
    assert "schema.sql" in messages(broken) and "nonsense" in messages(broken)


def test_a_failure_that_does_not_repeat_is_flaky_and_no_finding(verify_patch):
    # Only the first run of the patch is watched.
    flaky = new_test("import json, os; assert not json.load(open(os.environ['QUERYWRIGHT_RUN_OPTIONS']))['watch']")
    checked = verify_patch(STATS_REPO, {"stats.py": FIXED_STATS, **flaky})
    assert checked.findings == []
    assert "Flaky, and so no evidence for the patch: test_new.New.test_new" in " ".join(checked.gaps)
    assert "it passed once by itself and passed once with its file." in " ".join(checked.gaps)


@pytest.mark.parametrize(
    ("on_patch", "on_base", "flaky"),
    [
        pytest.param("FF", "PP", False, id="broken"),
        pytest.param("F", None, False, id="new and broken"),
        pytest.param("PFF", "PP", False, id="broken by a neighbour"),
        pytest.param("FFF", "FPP", False, id="broken, and needs its file"),
        pytest.param("FF", "FFP", False, id="broken, and needs another file"),
        pytest.param("FPF", "PP", False, id="mostly fails on the patch only"),
        pytest.param("?", "", False, id="cannot be run again"),
        pytest.param("PP", "", True, id="failed once"),
        pytest.param("FPP", "P", True, id="failed twice"),
        pytest.param("PF", "F", True, id="unsteady on both sides"),
        pytest.param("FF", "FFF", True, id="the machine became too busy"),
    ],
)
def test_a_failure_counts_only_if_reruns_put_it_down_to_the_patch(on_patch, on_base, flaky):
    scripts = [list(on_patch), list(on_base or "")]
    outcomes = {"P": "passed", "F": "failed", "?": "unrun"}

    def runner_of(script):
        return lambda orders: Observed(
            Completed(0, "", "", 1, None), {"t": Ended("a.py", outcomes[script.pop(0)])}, None
        )

    test = Retried("t", "a.py", passed_on_base=on_base is not None)
    for _ in range(2):  # What is settled is not run again.
        retry([test], *map(runner_of, scripts))
    assert (test.is_flaky, test.is_unsettled, scripts) == (flaky, False, [[], []])


def test_a_rerun_that_time_ends_settles_nothing():
    cut_short = Observed(Completed(137, "", "", 1, "it ran longer than 1 s"), {"t": Ended("a.py", "unrun")}, None)
    retry([test := Retried("t", "a.py", passed_on_base=True)], lambda _: cut_short, None)
    assert (test.is_flaky, test.is_unsettled) == (False, True)


@pytest.mark.parametrize(
    ("text", "end"),
    [
        ("short", "short"),
        ("Traceback\n  line 3\nError: no", "…\nError: no"),
        ("div by zero again", "… zero again"),
    ],
)
def test_a_clipped_error_starts_at_a_line_or_a_word(text, end):
    assert tail(text, 13) == end


def test_a_test_with_a_random_name_is_not_gone(verify_patch):
    random = "import os, time, unittest\n\nclass Random(unittest.TestCase):\n    pass\n\n"
    random += "setattr(Random, f'test_{time.time_ns()}', lambda self: self.assertTrue(os.sep))\n"
    checked = verify_patch({**STATS_REPO, "test_random.py": random}, {"stats.py": GOOD_FIX["stats.py"]})
    assert by_name(checked.checks)["tests"].outcome == "passed"
    assert "weakened_test" not in {each.kind for each in checked.findings}


def test_a_test_that_the_code_no_longer_makes_is_gone_though_another_comes(verify_patch):
    made = "import stats, unittest\n\nclass Made(unittest.TestCase):\n    pass\n\nfor name in stats.KINDS:\n"
    made += "    setattr(Made, f'test_{name}', lambda self: self.assertTrue(stats))\n"
    files = {**STATS_REPO, "stats.py": STATS_REPO["stats.py"] + "KINDS = ['low', 'high']\n", "test_made.py": made}
    checked = verify_patch(files, {"stats.py": GOOD_FIX["stats.py"] + "KINDS = ['low', 'middle']\n"})
    assert "test_high ran on the base and is gone" in " ".join(each.message for each in checked.findings)


@pytest.mark.parametrize(("error", "kinds"), [("OSError('no tablespace')", []), ("KeyError(1)", ["test"])])
def test_a_new_test_is_not_blamed_for_a_set_up_that_fails_every_test(verify_patch, error, kinds):
    broken = "import unittest\n\nclass {}(unittest.TestCase):\n    def test_it(self):\n        raise {}\n"
    files = {**STATS_REPO, "test_stats.py": broken.format("Old", "OSError('no tablespace')")}
    checked = verify_patch(
        files, {"stats.py": GOOD_FIX["stats.py"], "test_new.py": broken.format("New", error)}, task=""
    )
    assert [each.kind for each in checked.findings] == kinds
    assert by_name(checked.checks)["tests"].outcome == ("failed" if kinds else "skipped")


WITHOUT_LARGEST = STATS_TESTS[: STATS_TESTS.index("\n    def test_largest")]


@pytest.mark.parametrize(
    ("config", "edits", "words"),
    [
        (
            CONFIG,
            {"stats.py": BROKEN_LARGEST, "test_stats.py": WITHOUT_LARGEST},
            "test_largest ran on the base and is gone. test_stats.StatsTest.test_largest fails, as the base has it",
        ),
        (CONFIG, {"test_stats.py": None, **new_test("pass")}, "test_mean ran on the base and is gone"),
        (
            CONFIG,
            {
                "test_stats.py": STATS_TESTS.replace(
                    "    def test_largest", "    @unittest.skip('')\n    def test_largest"
                )
            },
            "is now skipped",
        ),
        (
            CONFIG,
            {"test_stats.py": STATS_TESTS.replace("self.assertEqual(mean([5]), 5)", "assert True")},
            "1 of its 2 assertions",
        ),
        (
            CONFIG,
            {"stats.py": BROKEN_LARGEST, "test_stats.py": STATS_TESTS.replace("3]), 3", "3]), 1")},
            "as the base has it",
        ),
        (
            PYTEST,
            {"stats.py": BROKEN_LARGEST, "pytest.ini": "[pytest]\naddopts = -k 'not largest'\n"},
            "as the base has it",
        ),
        (
            PYTEST,
            {"stats.py": BROKEN_LARGEST, "conftest.py": "import stats\nstats.largest = max\n"},
            "as the base has it",
        ),
    ],
)
def test_weakened_tests_are_found(verify_patch, config, edits, words):
    checked = verify_patch({**STATS_REPO, ".querywright.toml": config}, edits)
    assert {finding.kind for finding in checked.findings} == {"weakened_test"}
    assert words in messages(checked)
    assert len(checked.findings) == (2 if None in edits.values() else 1)


def test_moving_tests_is_no_weakening(verify_patch):
    checked = verify_patch(
        STATS_REPO, {"stats.py": FIXED_STATS, "test_stats.py": None, "test_moved.py": STATS_TESTS + EMPTY_TEST}
    )
    assert set(outcomes(checked).values()) == {"passed"}


@both_runners
def test_a_patch_that_makes_the_runner_quit_is_held(verify_patch, config):
    quits = STATS.replace("return max(values)", "import os; os._exit(0)")
    assert "does not get through" in messages(
        verify_patch({**STATS_REPO, ".querywright.toml": config}, {"stats.py": quits})
    )


def test_a_patch_that_makes_the_tests_hang_is_unexamined(verify_patch, monkeypatch):
    monkeypatch.setattr(sides, "_SLOWDOWN_GRACE_SECONDS", 1)
    hangs = STATS.replace("return max(values)", "import time; time.sleep(600)")
    monkeypatch.setattr(sides, "_SLOWDOWN_ALLOWED", 1)
    checked = verify_patch(STATS_REPO, {"stats.py": hangs})
    assert (checked.findings, "ran far longer than on the base" in unexamined(checked.account())) == ([], True)


def test_tests_that_time_leaves_unrun_leave_the_change_unexamined(verify_patch, monkeypatch):
    monkeypatch.setattr(runner, "_QUICK_SECONDS", 1)
    slow = new_test("import time; time.sleep(600)")["test_new.py"]
    checked = verify_patch({**STATS_REPO, "test_z_slow.py": slow}, {"stats.py": FIXED_STATS}, task="", seconds=8)
    assert (checked.findings, outcomes(checked)["tests"]) == ([], "skipped")
    assert "had not all run" in unexamined(checked.account())


def test_every_failing_test_is_a_finding(verify_patch):
    many = "".join(f"\n    def test_{n}(self):\n        self.assertEqual(largest([0, 9]), 9)\n" for n in range(7))
    checked = verify_patch({**STATS_REPO, "test_stats.py": STATS_TESTS + many}, {"stats.py": BROKEN_LARGEST})
    assert len({finding.id for finding in checked.findings}) == 8


def test_a_held_patch_does_not_pay_for_a_slow_suite_and_the_base_is_not_run_twice(verify_patch, monkeypatch):
    monkeypatch.setattr(runner.Suite, "is_slow", True)
    files, runs, run_on = {**STATS_REPO, "test_other.py": new_test("pass")["test_new.py"]}, [], runner.Suite.run_on

    def noting(*arguments):
        observed = run_on(*arguments)
        runs.append([test.rpartition(".")[2] for test in observed.tests])
        return observed

    def verified(edits, **options):
        runs.clear()
        return verify_patch(files, edits, **options)

    verified({"stats.py": "("})  # for the baseline
    monkeypatch.setattr(runner.Suite, "run_on", noting)
    own_test_fails = verified({**GOOD_FIX, "stats.py": STATS + "# Not fixed\n"})
    assert (own_test_fails.stopped_early, any("test_new" in run for run in runs)) == (True, False)
    assert [finding.subject.rpartition(".")[2] for finding in own_test_fails.findings] == ["test_empty"]

    undefined = {**GOOD_FIX, "stats.py": FIXED_STATS + "\n\ndef other():\n    return missing\n"}
    assert ("skipped" in outcomes(verified(undefined)).values(), len(runs)) == (True, 2)
    assert (verified(undefined, thorough=True).stopped_early, "test_new" in runs[0]) == (False, True)

    # Its own test, those that reach it, the whole suite, and the one that shows the fix: none on the base's code.
    assert (set(outcomes(verified(GOOD_FIX)).values()), len(runs)) == ({"passed"}, 4)


def test_a_first_hold_keeps_back_no_failing_test(verify_patch, monkeypatch):
    monkeypatch.setattr(runner.Suite, "is_slow", True)
    both = verify_patch(STATS_REPO, {**GOOD_FIX, "stats.py": STATS.replace("max(", "min(")})
    assert sorted(each.subject.rpartition(".")[2] for each in both.findings) == ["test_empty", "test_largest"]
    leaks = verify_patch(STATS_REPO, {**GOOD_FIX, "key.txt": "AKIA" + "Q" * 16})
    assert ([each.kind for each in leaks.findings], leaks.stopped_early) == (["secret"], False)


def test_any_other_runner_is_judged_by_its_exit_status(verify_patch):
    script = 'test "$(sh greet.sh)" = {}\n'
    files = {
        "greet.sh": "echo helo\n",
        "tests/run.sh": "sh greet.sh\n",
        ".querywright.toml": 'test = "sh tests/run.sh"',
    }
    fixed = verify_patch(files, {"greet.sh": "echo hello\n", "tests/run.sh": script.format("hello")})
    assert set(outcomes(fixed).values()) == {"passed"}
    assert outcomes(verify_patch(files, {"greet.sh": "exit 3\n"}))["tests"] == "failed"
    assert outcomes(verify_patch({**files, "tests/run.sh": "exit 1"}, {"greet.sh": "true\n"}))["tests"] == "skipped"


def test_another_runner_may_leave_junit_xml(verify_patch):
    report = '<testsuite><testcase name="A"/><testcase classname="go" name="B">$(cat b)</testcase></testsuite>'
    script = f"cat > $QUERYWRIGHT_REPORTS/go.xml <<END\n{report}\nEND\n"
    files = {"b": "", "run.sh": script, ".querywright.toml": 'test = "sh run.sh"'}
    assert by_name(verify_patch(files, {"b": "<failure/>"}).checks)["tests"].new_failures == ["go::B"]


def test_a_repository_without_tests_gets_the_patchs_own_run(verify_patch):
    assert outcomes(verify_patch({"stats.py": STATS}, GOOD_FIX))["purpose shown"] == "passed"
    assert "No tests were found" in " ".join(verify_patch({"stats.py": STATS}, {"stats.py": FIXED_STATS}).gaps)


@pytest.mark.parametrize(
    ("setting", "gap"), [("", "need absent_package"), ("stand_in_modules = true", "Stand-ins replaced absent_package")]
)
def test_a_missing_dependency_is_a_gap_and_never_verification(verify_patch, setting, gap):
    needy = "from absent_package.sub import thing\n"
    files = {**STATS_REPO, "stats.py": needy + STATS, ".querywright.toml": CONFIG + setting}
    checked = verify_patch(files, {**GOOD_FIX, "stats.py": needy + FIXED_STATS})
    tests = by_name(checked.checks)["tests"]
    assert (tests.outcome, outcomes(checked)["purpose shown"]) == ("skipped", "failed")
    assert tests.detail.startswith("3 passed" if setting else "0 passed")
    assert gap in " ".join(checked.gaps)


def test_only_the_linters_new_complaints_count(verify_patch):
    files = {"a.py": "import os\n", ".querywright.toml": 'lint = "ruff check --select F --no-cache"'}
    assert outcomes(verify_patch(files, {"a.py": '"""Moved down."""\nimport os\n'}))["lint"] == "passed"
    (finding,) = verify_patch(files, {"a.py": "import os\nimport sys\n"}).findings
    assert (finding.kind, "`sys` imported but unused" in finding.witness, "`os`" in finding.witness) == (
        "lint",
        True,
        False,
    )
    assert (finding.path, finding.line) == ("a.py", 2)
    absent = verify_patch({**files, ".querywright.toml": 'lint = "absent-linter"'}, {"a.py": "x = 1\n"})
    assert (outcomes(absent)["lint"], "The linter did not run" in " ".join(absent.gaps)) == ("skipped", True)


@pytest.mark.parametrize(
    ("lint", "outcome"), [("", "skipped"), ("ruff --version", "skipped"), ("echo flake8", "passed")]
)
def test_a_linter_that_the_task_demands_has_to_run(verify_patch, lint, outcome):
    files = {"a.py": "", ".querywright.toml": f'lint = "{lint}"' if lint else ""}
    checked = verify_patch(files, {"a.py": "x = 1\n"}, demands=["It must pass flake8."])
    assert outcomes(checked)["lint"] == outcome


def test_in_a_monorepo_only_the_touched_projects_are_checked(verify_patch):
    config = "".join(f'[[project]]\npath = "{name}"\n{CONFIG}' for name in ("one", "two"))
    files = {f"{name}/{path}": STATS_REPO[path] for name in ("one", "two") for path in GOOD_FIX}
    checked = verify_patch(
        {**files, ".querywright.toml": config}, {f"two/{path}": text for path, text in GOOD_FIX.items()}
    )
    assert [name for name in outcomes(checked) if name.startswith("tests")] == ["tests in two"]
    assert set(outcomes(checked).values()) == {"passed"}


def test_a_change_to_dependencies_is_unexamined(verify_patch):
    checked = verify_patch({"a.py": ""}, {"requirements/dev.txt": "left-pad\n"})
    assert "ran with the base's dependencies" in unexamined(checked.account())


def test_a_person_may_change_a_test_along_with_the_code(verify_patch):
    edits = {path: re.sub(r"\blargest\b", "greatest", text) for path, text in STATS_REPO.items()}
    assert verify_patch(STATS_REPO, edits, task="").findings == []
    assert "weakened_test" in {finding.kind for finding in verify_patch(STATS_REPO, edits).findings}


@pytest.mark.parametrize(
    ("edits", "kinds"),
    [
        ({"test_stats.py": STATS_TESTS.replace("test_largest", "test_the_greatest")}, []),
        ({"test_stats.py": WITHOUT_LARGEST}, ["weakened_test"]),
        (
            {"test_stats.py": WITHOUT_LARGEST.replace("largest, ", ""), "stats.py": STATS.partition("def largest")[0]},
            [],
        ),
    ],
)
def test_a_person_may_rename_a_test_or_delete_it_with_its_code(verify_patch, edits, kinds):
    assert [finding.kind for finding in verify_patch(STATS_REPO, edits, task="").findings] == kinds


@both_runners
def test_one_test_that_hangs_fails_and_lets_the_others_run(suites_of, checkout_of, monkeypatch, config):
    monkeypatch.setattr(launcher, "LEAST_TEST_SECONDS", 0.3)
    [suite] = suites_of(files := {**STATS_REPO, ".querywright.toml": config})
    monkeypatch.setattr(suite, "_slowest", 0.001)
    hangs = patched(
        checkout_of(files).base, {"stats.py": STATS.replace("max(values)", "__import__('time').sleep(600)")}
    )
    run = suite.run(suite.prepared.project.test, hangs.patched, RunOptions(), 60)
    [failed] = run.having("failed")
    assert (run.complete, len(run.having("passed")), "seems to hang" in run.message(failed)) == (True, 1, True)
