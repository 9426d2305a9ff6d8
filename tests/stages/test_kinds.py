from app.demo.scripted_model import call
from harness.report.markdown import render_markdown
from tests.support import FIXED_STATS, STATS, SUBMIT, TASK, write_files, writes

SIGN = "def sign(number):\n    if number < 0:\n        return -1\n    return 1\n"
SIGN_TEST = """\
import unittest

from sign import sign


class SignTest(unittest.TestCase):
    def test_sign(self):
        self.assertEqual([sign(n) for n in {}], {})
"""


def test_the_kind_test_changes_only_tests_and_is_sent_back_for_what_they_miss(run_fix, stats_repo):
    write_files(stats_repo, {"sign.py": SIGN})
    weak, better = SIGN_TEST.format([5], [1]), SIGN_TEST.format([-1, 5], [-1, 1])
    writer = [
        *writes({"test_sign.py": weak, "stats.py": FIXED_STATS}), SUBMIT,
        *writes({"stats.py": STATS}), SUBMIT,
        *writes({"test_sign.py": better}), SUBMIT,
    ]  # fmt: skip
    ledger = [call("record_constraints", change="fix", constraints=[])]
    result, model = run_fix(writer, task="Add tests for sign.py", kind="test", ledger=ledger)
    last = model.requests_of("writer")[-1]
    assert "Only test files may change" in last.text and not model.requests_of("scout")
    assert "[tests_only] stats.py" in last.results[2] and "the tests miss" in last.results[4]
    # The writer has nothing to say about the mutant at 0, which is then a gap.
    assert "sign.py" in last.results[6] and any("mutant" in gap for gap in result.gaps)
    assert (result.status, result.files, "[-1, 5]" in result.patch) == ("verified", ["test_sign.py"], True)


def test_each_of_two_fixes_is_done_only_if_its_own_case_shows_it(run_fix):
    quotes = ["must return 0 for an empty list", "largest() must give None for one"]
    parts = [
        {"change": "fix", "text": text, "quote": quote} for text, quote in zip(["Mean", "Largest"], quotes, strict=True)
    ]
    invented = {"change": "feature", "text": "Median", "quote": "add a median"}
    ledger = [call("record_constraints", change="fix", constraints=[], parts=[*parts, invented])]
    case = call(
        "report_case",
        title="Empty",
        task_quote=quotes[0],
        code_path="stats.py",
        code_quote="def mean(values)",
        script="from stats import mean\nprint(mean([]))",
        expected="0",
        base_error="ZeroDivisionError",
    )
    seen = []
    result, model = run_fix(
        [*writes({"stats.py": FIXED_STATS}), SUBMIT],
        task=f"{TASK} Then {quotes[1]}.",
        ledger=ledger,
        scout=[case],
        on_progress=seen.append,
    )
    assert [[part.done for part in progress.parts] for progress in seen if progress.parts] == [
        [False, False],
        [True, False],
    ]
    assert ["in which they meet" in request.text for request in model.requests_of("scout")] == [False, True]
    assert "1. Mean (fix)\n2. Largest (fix)" in model.requests_of("writer")[0].text
    assert "- [x] Mean\n- [ ] Largest\n" in render_markdown(result)
    assert (result.status, result.verdict) == ("unverified", "No check showed that this part is done: Largest")
    assert "Not taken up as parts of this fix: Median." in result.gaps
