"""Each changed result is ruled on by itself, and what was not examined goes back to the writer."""

import re

import pytest

from app.demo.scripted_model import call
from harness.checks.context import CheckResult
from harness.checks.database import comparing
from harness.checks.verification import verify
from harness.core.records import Finding
from harness.report.markdown import render_markdown
from harness.stages.findings_text import edited_from, listing
from tests import support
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


def refute(code_quote, ground="rows_cannot_occur"):
    ruling = {
        "number": 1,
        "intended": False,
        "reason": "So.",
        "refutation": {"ground": ground, "code_quote": code_quote},
    }
    return call("report_review", constraints=[], changes=[ruling])


@pytest.fixture
def changed_result(monkeypatch):
    """Adds one to whatever the checks find."""

    def with_difference(*arguments):
        checked = verify(*arguments)
        found = Finding(kind="values", path="stats.py", line=2, message="It gives other values.")
        checked.add([CheckResult.of_findings("queries", [found], "")], lambda _: None)
        return checked

    monkeypatch.setattr("harness.stages.attempt.verify", with_difference)


@pytest.mark.parametrize(("ground", "words"), [("rows_cannot_occur", "cannot occur"), ("not_caused", "did not cause")])
def test_the_reviewer_may_set_a_result_aside_with_a_line_of_code(run_fix, changed_result, ground, words):
    review = [refute("import unittest", ground), refute("return max(values)", ground)]
    result, model = run_fix([*writes(GOOD_FIX), call("submit", summary="Done.\n<diff>")], review=review)
    first, second = model.requests_of("review")
    assert r'no evidence: "Done.\n\u003cdiff\u003e"' in first.text
    assert "is no exact line of production code" in second.results[-1]
    assert [(each.ground, each.path) for each in result.disputes] == [(ground, "stats.py")]
    assert (result.status, result.confidence) == ("verified", "medium")
    assert words in render_markdown(result).partition("Accepted by a model only")[2].partition("<details")[0]
    assert "set aside by the reviewing model" in result.checks[-1].detail


def test_a_line_of_code_does_not_make_a_result_intended(run_fix, changed_result):
    contest = call("submit", summary="Done.", disputes=[{"finding": 1, "quote": "return max(values)", "reason": "No."}])
    nods = call("report_review", constraints=[], changes=[{"number": 1, "intended": True, "reason": "So."}])
    result, model = run_fix(
        [*writes(GOOD_FIX), SUBMIT, contest, SUBMIT], review=[*[refute("made up line")] * 2, nods, nods]
    )
    assert "The writer contests it, quoting stats.py" in model.requests_of("review")[2].text
    assert (result.status, result.disputes) == ("unverified", [])


def test_one_error_is_shown_once_and_no_kind_crowds_out_another():
    trace = 'File "test_{}.py"\n  File "a.py", line 2\n    return x / 0\nZeroDivisionError'
    findings = [
        *(Finding(kind="lint", message="Long.", witness=f"line {n}") for n in range(6)),
        Finding(kind="case", message="Fails.", witness=trace.format("case") + "\n(exit status 1)"),
        *(Finding(kind="test", message="Fails.", witness=trace.format(n)) for n in range(2)),
        Finding(kind="test", message="Fails.", witness="KeyError"),
    ]
    shown = [(each.in_full, each.ends_like) for each in listing(findings)]
    assert shown[5:] == [(False, 0), (True, 0), (False, 7), (False, 7), (True, 0)]


def test_long_statements_keep_their_values_and_do_not_repeat_equal_lines():
    columns = ",\n".join(f'"orders"."column_{n}"' for n in range(150))
    before = f"SELECT {columns} FROM orders WHERE kind = 'deciding' GROUP BY {columns}\nHAVING sum(total) > 7"
    old, new = comparing._fitted([before, before.replace("> 7", ">= 7")])
    assert "kind = 'deciding'" in old and new.endswith(">= 7") and len(new) < 1000
    assert edited_from(before.replace("> 7", ">= 7"), before).splitlines()[2:] == [
        "-HAVING sum(total) > 7",
        "+HAVING sum(total) >= 7",
    ]


@pytest.mark.parametrize(
    ("words", "scope", "is_asked"),
    [
        ("Do not add tests.", [], False),
        ("Leave test_stats.py alone.", [], False),
        ("", ["stats.py"], False),
        ("Do not add tests that sleep.", ["stats.py", "test_stats.py"], True),
    ],
)
def test_the_writer_is_not_asked_for_a_test_that_it_may_not_add(run_fix, words, scope, is_asked):
    writer = [*writes({"stats.py": UNTESTED}), SUBMIT, SUBMIT]
    _, model = run_fix(writer, task=f"{support.TASK} {words}", scope=scope)
    last = model.requests_of("writer")[-1]
    assert any(text.startswith("Held") for text in last.results)
    assert bool(re.search("Add (a|the) test", str(last.body))) == is_asked
