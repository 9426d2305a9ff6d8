"""A long run of tests is split over the cores, and is then read as one."""

import pytest

from harness.checks.suite import observe, shares
from harness.checks.suite.observe import RunOptions
from harness.checks.suite.shares import shares_of

KNOWN = {
    name: observe.TestResult(f"{name[0]}.py", "passed", seconds=seconds)
    for name, seconds in (("a1", 20), ("b1", 9), ("b2", 3), ("c1", 9))
}
FILES = ["a.py", "b.py", "c.py", "new.py"]


def own_files(options, cores, known=KNOWN):
    return [sorted(set(FILES) - set(each.skip_files)) for each in shares_of(options, FILES, known, cores)]


def test_files_are_shared_out_by_their_time_and_each_is_in_one_share():
    assert own_files(RunOptions(), 2) == [["a.py", "new.py"], ["b.py", "c.py"]]
    assert own_files(RunOptions(), 8) == [["a.py"], ["b.py"], ["c.py", "new.py"]]
    assert own_files(RunOptions(), 1) == own_files(RunOptions(), 8, {}) == [FILES]


def test_the_same_tests_are_split_alike_however_they_are_named():
    assert own_files(RunOptions(skip_tests=["a1"]), 2) == own_files(RunOptions(only_tests=["b1", "b2", "c1"]), 2)
    assert own_files(RunOptions(only_tests=["b2", "c1"]), 2) == [FILES]


HELPER = """\
import psycopg, unittest


class Borrowed(unittest.TestCase):
    def test_table(self):
        psycopg.connect(autocommit=True).execute("CREATE TABLE own (a int); SELECT a FROM own")
"""
OWN = HELPER.replace("Borrowed", "Own").replace("(a int); SELECT a", "(b int); SELECT b")


@pytest.mark.parametrize("command", ["python -m unittest", "python -m pytest"])
def test_each_share_has_a_server_and_a_log_of_its_own(suites_of, monkeypatch, command):
    monkeypatch.setattr(shares, "LEAST_SECONDS", 1)
    config = (
        f'test = "{command}"\nengine = "postgresql"\n[env]\nPYTEST_DISABLE_PLUGIN_AUTOLOAD = "1"\n[limits]\ncores = 2\n'
    )
    files = {"helper.py": HELPER, "test_a.py": OWN, "test_b.py": "from helper import Borrowed\n"}
    run = suites_of({**files, ".querywright.toml": config})[0].baseline()
    # On one server, the second could not create its table.
    assert sorted((each.file, each.outcome) for each in run.tests.values()) == [
        ("test_a.py", "passed"),
        ("test_b.py", "passed"),
    ]
    assert run.map.by_test.keys() == run.tests.keys() and run.complete
    seen = [
        [each.text for each in (*run.traffic.definitions_before(query), query)]
        for (query,) in run.traffic.queries.values()
    ]
    assert seen == [[f"CREATE TABLE own ({name} int)", f"SELECT {name} FROM own"] for name in "ba"]
