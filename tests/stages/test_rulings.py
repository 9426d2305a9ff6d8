"""Each changed result is ruled on by itself, and what was not examined goes back to the writer."""

import re

import pytest

from app.demo.scripted_model import call
from tests.support import CONFIG, EMPTY_TEST, FIXED_STATS, GOOD_FIX, STATS_TESTS, SUBMIT, states, write_files, writes

TASK = "The order history must also list free orders."
QUERY = "SELECT id, total FROM orders WHERE total > 0 ORDER BY id"
TEST = """\
import unittest, psycopg

class History(unittest.TestCase):
    def test_free(self):
        db = psycopg.connect()
        db.execute("INSERT INTO orders VALUES (1, 0)")
        self.assertEqual(db.execute(open("history0.sql").read()).fetchall(), [(1, 0)])
"""


def refuse_charges(request):
    shown = re.findall(r"(?ms)^Changed result (\d+)\.(.*?)(?=^Changed result|^<diff>)", request.text)
    rulings = [
        {"number": int(n), "intended": "charge" not in text, "quote": TASK, "reason": "So."} for n, text in shown
    ]
    return call("report_review", constraints=[], changes=rulings)


@pytest.mark.parametrize(("twins", "charge"), [(1, QUERY.replace("ORDER", "AND id > -9 ORDER")), (8, QUERY)])
def test_a_refused_difference_stands_beside_its_accepted_twins(run_fix, tmp_path, twins, charge):
    """With eight twins it is the ninth difference, and the very same edit to the very same query."""
    queries = {**{f"history{n}.sql": QUERY for n in range(twins)}, "to_charge.sql": charge}
    files = {
        ".querywright.toml": CONFIG + 'schema = ["schema.sql"]',
        "schema.sql": "CREATE TABLE orders (id int PRIMARY KEY, total int NOT NULL);",
        "test_history.py": TEST,
    }
    edits = writes({path: text.replace("> 0", ">= 0") for path, text in queries.items()})
    project = write_files(tmp_path / "shop", {**files, **queries})
    result, _ = run_fix([*edits, SUBMIT, SUBMIT], task=TASK, project=project, review=[refuse_charges])
    assert (result.status, {finding.path for finding in result.findings}) == ("unverified", {"to_charge.sql"})
    assert len({dispute.finding.path for dispute in result.disputes}) == twins


UNTESTED = FIXED_STATS.replace("    return max", "    if not values:\n        return 0\n    return max")


def test_an_unexamined_piece_goes_back_to_the_writer_who_can_reach_it(run_fix):
    test = {"test_stats.py": STATS_TESTS + EMPTY_TEST + "        self.assertEqual(largest([]), 0)\n"}
    result, model = run_fix([*writes({**GOOD_FIX, "stats.py": UNTESTED}), SUBMIT, *writes(test), SUBMIT])
    hold = next(text for text in model.requests_of("writer")[-1].results if text.startswith("Held"))
    assert "stats.py, largest: No test ran stats.py:7. Add a test" in hold
    assert (result.status, states(result.changes)["largest"]) == ("verified", "same")


def test_an_unexamined_piece_that_stays_rules_out_verified(run_fix):
    result, _ = run_fix([*writes({**GOOD_FIX, "stats.py": UNTESTED}), SUBMIT, SUBMIT])
    assert (result.status, result.stopped, result.confidence) == ("unverified", "submitted", "low")
    assert states(result.changes) == {"mean": "same", "largest": "unexamined", "test_stats.py": "unrelated"}


def test_a_remedy_names_the_writers_tool_and_the_readers_command(run_fix):
    result, model = run_fix([*writes({**GOOD_FIX, "report.lua": "return 1"}), SUBMIT, SUBMIT])
    hold = next(text for text in model.requests_of("writer")[-1].results if text.startswith("Held"))
    assert "compare_queries or rehearse_migration" in hold and "querywright compare" not in hold
    assert any("`querywright compare`" in entry.remedy for entry in result.changes)
