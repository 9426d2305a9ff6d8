"""What `verified` takes for new tests, for a refactoring, and for a request with several parts."""

import pytest

from harness.checks.mutation import check as mutation
from harness.core.records import Case
from tests.support import CONFIG, EMPTY_TEST, FIXED_STATS, GOOD_FIX, STATS, STATS_REPO, STATS_TESTS, by_name, unexamined


def failed(checked):
    return [check.name for check in checked.checks if check.outcome != "passed"]


def new_tests(*bodies, imports="from prices import *"):
    methods = "".join(f"    def test_{number}(self):\n        {body}\n" for number, body in enumerate(bodies))
    return {"test_new.py": f"import unittest\n{imports}\n\nclass New(unittest.TestCase):\n{methods}"}


PRICES = {
    **STATS_REPO,
    "prices.py": """\
def postage(weight):
    if weight > LIMIT:
        return "parcel"
    return "letter"

def unused():
    return "never"

LIMIT = 20
""",
}


def test_new_tests_report_coverage_and_mutants_and_what_they_miss_is_advice(verify_patch):
    # A test that leaves a file behind must not seem to catch the next mutant.
    litter = "open('left', 'x').close(); assert postage(30) == 'parcel'"
    task = "Add tests for prices.py and for `largest`."
    missed = verify_patch(PRICES, new_tests(litter), task=task, kind="test")
    assert by_name(missed.checks)["coverage of the target"].detail.startswith("60%: the tests run 3 of 5 statements")
    assert [(each.kind, each.path, each.line) for each in missed.advice] == [
        ("uncovered", "prices.py", 4),
        ("mutant", "prices.py", 2),
    ]
    assert "No test ran prices.py:4, prices.py:7" in " ".join(missed.gaps)
    assert (failed(missed), missed.findings) == (["mutants caught", "purpose shown"], [])

    both = new_tests("assert postage(21) == 'parcel'", "assert postage(20) == 'letter'")
    thorough = verify_patch(PRICES, both, task="The cost of mail is untested.", kind="test")
    assert (failed(thorough), thorough.gaps, thorough.shown_kinds) == ([], [], ["test"])
    assert (
        "100%: the tests run 3 of 3 statements in postage" in by_name(thorough.checks)["coverage of the target"].detail
    )


def test_a_test_without_an_assertion_catches_nothing_though_mutants_crash_it(verify_patch):
    # The old tests beside it would catch them all.
    tests = STATS_TESTS + "\n    def test_one(self):\n        mean(ONE) + 1\n\nONE = [1]\n"
    checked = verify_patch(PRICES, {"test_stats.py": tests}, kind="test")
    assert by_name(checked.checks)["mutants caught"].detail == "0 of 2 mutants; 1 more only broke the code"
    assert checked.shown_kinds == []


def test_a_new_test_that_needs_its_neighbours_is_held(verify_patch):
    edits = {"test_z.py": new_tests("assert stats.seen", imports="import stats")["test_new.py"]}
    files = {**STATS_REPO, "stats.py": STATS.replace("    return max", "    global seen; seen = 1\n    return max")}
    (finding,) = verify_patch(files, edits, kind="test").findings
    assert (finding.path, finding.line, "only the new tests" in finding.message) == ("test_z.py", 5, True)


REVENUE = {
    ".querywright.toml": CONFIG + 'schema = ["schema.sql"]\n',
    "schema.sql": "CREATE TABLE people (id int PRIMARY KEY);\n"
    "CREATE TABLE orders (id int PRIMARY KEY, person int NOT NULL REFERENCES people, total int NOT NULL);\n"
    "CREATE AGGREGATE sum(bool) (SFUNC = boolor_statefunc, STYPE = bool);\n",
    "revenue.sql": "SELECT DISTINCT p.id, sum(total)\nFROM people p\nLEFT JOIN orders o ON o.person = p.id\nGROUP BY 1",
    "report.py": """\
import psycopg

def revenue(db):
    return db.execute(open("revenue.sql").read()).fetchall()

def anyone(db):
    try:
        return db.execute("SELECT sum(true) FROM people").fetchone()
    except psycopg.Error:
        pass
""",
}
ROWS = "INSERT INTO people VALUES (1); INSERT INTO orders VALUES (1, 1, 5), (2, 1, 7)"
ON_ROWS = f"db = psycopg.connect(); db.execute('{ROWS}'); db.commit(); assert revenue(db) == [(1, 12)]"


def test_a_surviving_sql_mutant_comes_back_with_rows_and_an_equivalent_one_does_not(verify_patch):
    edits = new_tests(ON_ROWS, imports="from report import *")
    checked = verify_patch(REVENUE, edits, task="Add tests for revenue.sql", kind="test")
    assert failed(checked) == []
    detail = by_name(checked.checks)["mutants caught"].detail
    assert detail.startswith("1 of 2 mutants; 1 more gave the same results on generated rows. Caught: (revenue.sql:")
    assert "(by test_new." in by_name(checked.checks)["mutants caught"].log
    (advice,) = checked.advice
    assert (advice.path, advice.line, "`LEFT JOIN` becomes `JOIN`" in advice.message) == ("revenue.sql", 3, True)
    assert "INSERT INTO" in advice.witness and "orders" not in advice.witness


def test_sql_that_no_longer_prepares_is_not_caught_even_by_an_assertion(verify_patch, monkeypatch):
    # There is no max(bool), and the code swallows the error.
    monkeypatch.setattr(mutation, "MOST_MUTANTS", 1)
    edits = new_tests("assert anyone(psycopg.connect()) == (None,)", imports="from report import *")
    check = by_name(verify_patch(REVENUE, edits, task="Test `anyone`", kind="test").checks)["mutants caught"]
    assert (check.outcome, check.log.split()[0], "`sum` becomes `max`" in check.log) == ("failed", "void", True)


def test_a_fix_and_then_tests_need_both_purposes_shown(verify_patch, monkeypatch):
    monkeypatch.setattr(mutation, "MOST_MUTANTS", 4)
    files = {**STATS_REPO, ".querywright.toml": 'test = "python -m pytest"', "test_other.py": "def test_it(): pass"}
    both = verify_patch(files, GOOD_FIX, then=["fix", "test"])
    assert (failed(both), both.shown_kinds) == ([], ["fix", "test"])
    case = Case(
        title="Empty",
        task_quote="",
        code_path="stats.py",
        code_quote="",
        expected="0",
        script="import stats; print(stats.mean([]))",
    )
    stale = case.model_copy(update={"title": "Stale", "expected": "None"})
    untested = verify_patch(STATS_REPO, {"stats.py": FIXED_STATS}, then=["test"], further_cases=[case, stale])
    assert (failed(untested), untested.shown_kinds) == (['case "Stale"', "purpose shown"], ["fix"])
    assert ([finding.kind for finding in untested.findings], untested.shown_by) == (["case"], ['the case "Empty"'])


TIDIED = STATS.replace("max(values)", "sorted(values)[-1]")
SKIPPED = STATS_TESTS.replace("    def test_mean", "    @unittest.skip('')\n    def test_mean")


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"stats.py": TIDIED}, None),
        ({"stats.py": FIXED_STATS}, "test_empty failed on the base and now passes"),
        ({"stats.py": TIDIED, "test_stats.py": SKIPPED + EMPTY_TEST}, "test_mean ran on the base and is now skipped"),
        ({"stats.py": TIDIED, "test_stats.py": STATS_TESTS}, "test_empty ran on the base and is gone"),
    ],
)
def test_a_refactoring_must_leave_every_outcome_as_it_was(verify_patch, edits, words):
    checked = verify_patch({**STATS_REPO, "test_stats.py": STATS_TESTS + EMPTY_TEST}, edits, kind="refactor")
    assert [(each.kind, words in each.message) for each in checked.findings] == [("test_outcome", True)] * bool(words)
    assert failed(checked) == ["test outcomes unchanged"] * bool(words)


def test_a_refactoring_that_no_test_runs_is_not_shown(verify_patch):
    checked = verify_patch(
        PRICES, {"prices.py": PRICES["prices.py"].replace("> LIMIT", ">= LIMIT + 1")}, kind="refactor"
    )
    assert failed(checked) == ["purpose shown"]
    assert unexamined(checked.account()) == "No test ran prices.py:2."


def test_beside_a_fix_a_refactoring_claims_less(verify_patch):
    edits = {**GOOD_FIX, "stats.py": FIXED_STATS.replace("max(values)", "sorted(values)[-1]")}
    checked = verify_patch(STATS_REPO, edits, then=["refactor"])
    assert (failed(checked), checked.shown_kinds) == ([], ["fix", "refactor"])
    assert "no difference" not in by_name(checked.checks)["purpose shown"].detail
    assert "no run shows that it alone changes nothing" in " ".join(checked.gaps)


def test_changed_lines_that_no_test_ran_are_named_also_in_threads_and_children(verify_patch):
    branches = "def kind(n):\n if n == 1:\n  return 'a'\n if n == 2:\n  return 'b'\n return str(\n  n)\n"
    tests = new_tests(
        "thread = threading.Thread(target=kinds.kind, args=[1]); thread.start(); thread.join()",
        "subprocess.run([sys.executable, '-c', 'import kinds; kinds.kind(2)'], check=True)",
        imports="import kinds, subprocess, sys, threading",
    )
    checked = verify_patch(STATS_REPO, {"kinds.py": branches, **tests}, task="")
    assert unexamined(checked.account()) == "No test ran kinds.py:6-7."


def test_what_people_did_to_the_tests_is_not_held_against_the_writer(verify_patch):
    edits = {"stats.py": FIXED_STATS, "test_stats.py": SKIPPED}
    assert verify_patch(STATS_REPO, edits, task="", by_people=["test_stats.py"]).findings == []
