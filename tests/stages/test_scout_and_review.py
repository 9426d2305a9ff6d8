import pytest

from app.demo.replies import declare_intended, uphold_all
from app.demo.scripted_model import Raw, Say, call
from harness.checks.context import CheckResult
from harness.checks.verification import verify
from harness.core.records import Finding
from harness.stages.attempt import same_finding
from tests.support import FIXED_STATS, GOOD_FIX, STATS, SUBMIT, TASK, by_name, writes

CASE = {
    "title": "An empty list",
    "task_quote": "It must return 0 for an empty list.",
    "code_path": "stats.py",
    "code_quote": "return sum(values) / len(values)",
    "script": "from stats import mean\nprint(mean([]))",
    "expected": "0",
    "base_error": "ZeroDivisionError",
}
FIX_ONLY = [*writes({"stats.py": FIXED_STATS}), SUBMIT]
CONSTRAINTS = [{"text": "Empty gives 0", "quote": "must return 0"}, {"text": "No error", "quote": "raises an error"}]
LEDGER = call("record_constraints", change="fix", constraints=CONSTRAINTS)


def case(**changes):
    return call("report_case", **{**CASE, **changes})


def verdict(kept=True, **more):
    return call(
        "report_review", constraints=[{"number": n, "kept": n == 1 or kept, "reason": "Why."} for n in (1, 2)], **more
    )


def problem(quote="if values else 0", kept=True):
    return verdict(kept, problems=[{"path": "stats.py", "code_quote": quote, "message": "None gives 0."}])


def dispute(quote="must return 0"):
    return call("submit", summary="Done.", disputes=[{"finding": 1, "quote": quote, "reason": "The task says so."}])


def test_the_case_alone_can_show_a_fix(run_fix):
    result, _ = run_fix(FIX_ONLY, scout=[case()], ledger=[LEDGER], review=[verdict()])
    assert (result.status, result.gaps) == ("verified", [])
    assert "ZeroDivisionError" in result.case.before.error
    assert [(c.status, c.evidence) for c in result.constraints] == [("shown", "the case"), ("reviewed", "Why.")]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"task_quote": "It must return None."}, "`task_quote` is not in the task"),
        ({"task_quote": "0"}, "`task_quote` is not in the task"),
        ({"code_quote": "return statistics.mean(values)"}, "`code_quote` is not in stats.py"),
        ({"code_path": "test_stats.py", "code_quote": "import unittest"}, "must be a production file"),
        ({"script": "print(0)"}, "already prints the expected output"),
        ({"script": "import wrong"}, "ends in an error"),
    ],
)
def test_a_false_or_broken_case_is_dropped(run_fix, changes, reason):
    result, model = run_fix([SUBMIT, SUBMIT], scout=[case(**changes)])
    assert reason in " ".join(result.gaps)
    assert "An empty list" not in model.requests_of("writer")[0].text


def test_the_scout_may_mend_its_case_without_writing_all_of_it_again(run_fix):
    result, _ = run_fix(FIX_ONLY, scout=[case(base_error=None), case(script=None)])
    assert result.status == "verified"


def test_a_constraint_with_a_false_quote_is_dropped(run_fix):
    ledger = call("record_constraints", change="fix", constraints=[*CONSTRAINTS, {"text": "Fast", "quote": "be quick"}])
    result, model = run_fix([SUBMIT, SUBMIT], ledger=[ledger, ledger])
    assert 'The quote "be quick" must be' in model.requests_of("ledger")[1].results[0]
    assert [constraint.text for constraint in result.constraints] == ["Empty gives 0", "No error"]
    assert "Dropped 1 constraint" in " ".join(result.gaps)


def test_a_rule_that_only_the_model_found_is_enforced_by_code(run_fix):
    rule = {
        "text": "Only mean",
        "quote": "hands off everything except mean",
        "rule": "only_functions",
        "names": ["mean"],
    }
    too_much = writes({**GOOD_FIX, "stats.py": FIXED_STATS.replace("max(values)", "sorted(values)[-1]")})
    ledger = [call("record_constraints", change="fix", constraints=[rule])]
    result, _ = run_fix(
        [*too_much, SUBMIT, SUBMIT], task=f"{TASK} And hands off everything except mean.", ledger=ledger
    )
    assert (result.status, result.constraints[0].status) == ("unverified", "violated")
    assert "`largest` is changed" in result.verdict


def test_the_reviewers_finding_sends_the_writer_back(run_fix):
    second = writes({"stats.py": FIXED_STATS.replace("else 0", "else 0.0")})
    result, model = run_fix(
        [*writes(GOOD_FIX), SUBMIT, *second, SUBMIT], ledger=[LEDGER], review=[problem(kept=False), verdict()]
    )
    assert 'Breaks "raises an error"' in model.requests_of("writer")[-1].results[2]
    assert "sent back for this. Raise it again if it still holds: None gives 0" in model.requests_of("review")[1].text
    assert (result.status, "else 0.0" in result.patch) == ("verified", True)


def test_a_violated_constraint_rules_out_verified(run_fix):
    result, _ = run_fix([*writes(GOOD_FIX), SUBMIT, SUBMIT], ledger=[LEDGER], review=[verdict(False)])
    assert (result.status, [c.status for c in result.constraints]) == ("unverified", ["reviewed", "violated"])


@pytest.mark.parametrize(("second_try", "status"), [(problem(), "unverified"), (Say("Never mind."), "verified")])
def test_a_reviewers_problem_counts_only_with_a_true_quote(run_fix, second_try, status):
    writer, review = [*writes(GOOD_FIX), SUBMIT, SUBMIT], [problem("made-up code"), second_try]
    result, model = run_fix(writer, ledger=[LEDGER], review=review)
    assert "must quote a line of a changed file" in model.requests_of("review")[1].results[0]
    assert (result.status, {c.status for c in result.constraints}) == (status, {"reviewed"})


def test_the_code_can_refute_an_opinion_and_the_report_says_where(run_fix):
    writer = [*writes(GOOD_FIX), SUBMIT, dispute("self.assertEqual("), dispute("return max(values)")]
    result, model = run_fix(writer, review=[problem(), uphold_all()])
    assert "an exact line of production code" in model.requests_of("writer")[-1].results[-1]
    assert 'quoting stats.py, "return max(values)"' in model.requests_of("review")[-1].text
    assert (result.status, [each.path for each in result.disputes]) == ("verified", ["stats.py"])


@pytest.mark.parametrize(
    ("reply", "gap"),
    [
        (Say("Looks fine."), "No model reviewed the diff"),
        (Raw(402, {}), "No model reviewed the diff"),
        (call("report_review", constraints=[]), "Neither a check nor the reviewing model spoke for this"),
    ],
)
def test_a_reviewer_that_answers_nothing_rules_out_verified(run_fix, reply, gap):
    result, _ = run_fix([*writes(GOOD_FIX), SUBMIT], ledger=[LEDGER], review=[reply])
    assert (result.status, {c.status for c in result.constraints}) == ("unverified", {"unchecked"})
    assert gap in " ".join(result.gaps)


@pytest.mark.parametrize("upheld", [True, False])
def test_a_wrong_case_can_be_disputed_once(run_fix, upheld):
    writer = [*writes(GOOD_FIX), SUBMIT, dispute("return max(values)"), dispute(), dispute(), SUBMIT]
    ruling = verdict(disputes=[{"number": 1, "upheld": upheld, "reason": "The task wants None."}])
    result, model = run_fix(writer, scout=[case(expected="None")], review=[ruling])
    answers = model.requests_of("writer")[-1].results
    assert "must be the task's exact words" in answers[3]
    assert (result.status, len(result.disputes)) == (("verified", 1) if upheld else ("unverified", 0))
    assert ("case" in by_name(result.checks)) != upheld
    assert upheld or ("did not accept" in answers[4] and "used your one dispute" in answers[5])
    assert upheld or "it says: The task wants None." in answers[4]


def test_the_reviewer_is_told_each_gap_once(run_fix, monkeypatch):
    def verify_with_gaps(*arguments):
        checked = verify(*arguments)
        checked.results.append(CheckResult(gaps=[*["A table got no rows."] * 20, "A trigger did not fire."]))
        return checked

    monkeypatch.setattr("harness.stages.attempt.verify", verify_with_gaps)
    _, model = run_fix([*writes(GOOD_FIX), SUBMIT])
    brief = model.requests_of("review")[0].text
    assert (brief.count("A table got no rows."), brief.count("A trigger did not fire.")) == (1, 1)


@pytest.fixture
def with_a_difference(monkeypatch):
    def verify_and_differ(*arguments):
        checked = verify(*arguments)
        checked.results.append(CheckResult.of_findings("queries", [Finding(kind="null", message="0 for NULL")], ""))
        return checked

    monkeypatch.setattr("harness.stages.attempt.verify", verify_and_differ)


@pytest.mark.parametrize(
    ("kind", "quotes", "submissions", "status"),
    [
        ("fix", ["invented words", "must return 0"], 1, "verified"),
        ("fix", ["invented words"] * 3, 2, "verified"),
        ("refactor", [""], 3, "unverified"),
    ],
)
def test_a_changed_result_is_accepted_at_once_only_for_the_tasks_words(
    run_fix, with_a_difference, kind, quotes, submissions, status
):
    writer = [*writes(GOOD_FIX), SUBMIT, declare_intended("Done.", "must return 0", "Asked for."), SUBMIT]
    result, model = run_fix(writer, kind=kind, review=[uphold_all(quote=quote) for quote in quotes])
    assert (result.status, len(model.requests_of("writer")) - len(GOOD_FIX)) == (status, submissions)
    assert [dispute.quote for dispute in result.disputes] == ["must return 0"] * (status == "verified")
    assert not any("Dispute" in request.text for request in model.requests_of("review"))


def test_a_refused_claim_about_the_same_patch_gets_no_second_review(run_fix, with_a_difference):
    insist = declare_intended("Done.", "must return 0", "Asked for.")
    refusal = verdict(changes=[{"number": 1, "intended": False, "reason": "NULL is wanted."}])
    result, model = run_fix([*writes(GOOD_FIX), SUBMIT, insist, insist], review=[refusal, refusal, uphold_all()])
    assert (result.status, result.stopped, len(model.requests_of("review"))) == ("unverified", "submitted", 2)


@pytest.mark.parametrize(("path", "same"), [("a.sql", True), ("b.sql", False)])
def test_a_finding_that_was_stored_without_an_id_is_known_in_its_own_file_only(path, same):
    stored = Finding(kind="values", path="a.sql", message="It changes.", illustration="rows")
    assert same_finding(stored, stored.model_copy(update={"id": "1", "path": path})) == same


def test_a_failing_test_cannot_be_disputed(run_fix):
    _, model = run_fix([*writes({"stats.py": STATS.replace("max(", "min(")}), SUBMIT, dispute(), SUBMIT])
    assert "no finding 1 that can be disputed" in model.requests_of("writer")[-1].results[-1]


def test_drafts_are_chosen_by_checks_and_the_others_are_named(run_fix):
    weak = [*writes({"stats.py": FIXED_STATS}), SUBMIT, SUBMIT]
    result, model = run_fix([*weak, *writes(GOOD_FIX), SUBMIT], drafts=2)
    assert (result.status, [(a.draft, a.why_not) for a in result.alternatives]) == (
        "verified",
        [(1, "It passed fewer checks.")],
    )
    assert model.requests_of("writer")[3].results == []


def test_equal_drafts_are_chosen_by_pooled_tests_and_then_by_the_medoid(run_fix):
    def draft(expression, test=""):
        stats = STATS.replace("sum(values) / len(values)", expression)
        return [*writes({"stats.py": stats, "test_stats.py": GOOD_FIX["test_stats.py"] + test}), SUBMIT]

    halves = "\n    def test_half(self):\n        self.assertEqual(mean([1, 2]), 1.5)\n"
    drafts = [
        *draft("sum(values) // len(values) if values else 0"),
        *draft("float(sum(v for v in values)) / max(1, len(list(values)))", halves),
        *draft("sum(values) / len(values) if values else 0"),
    ]
    result, _ = run_fix(drafts, drafts=3)
    assert [alternative.why_not for alternative in result.alternatives] == [
        "It passed fewer of the tests that the drafts wrote.",
        "Its diff is less like the others.",
    ]


def test_the_writer_goes_on_from_the_scouts_reading_and_the_reviewer_starts_anew(run_fix):
    reference = {
        "reference_function": "def reference(values):\n    return 'kept back'",
        "reference_entry": "stats:mean",
    }
    scout = [
        call("search", pattern="assertEqual"),
        call("create_file", path="early.py", content=""),
        call("read_file", path="stats.py"),
        case(**reference),
    ]
    result, model = run_fix(FIX_ONLY, scout=scout, max_steps=30)
    scouting, writing = model.requests_of("scout"), model.requests_of("writer")[0]
    assert "You have no tool named 'create_file'" in scouting[2].results[-1] and result.files == ["stats.py"]
    assert (writing.body["tools"], writing.messages[:4]) == (scouting[1].body["tools"], scouting[1].messages)
    assert "kept back" not in str(writing.body) and "early.py" not in str(writing.body)
    found = [STATS.strip(), "8:", FIXED_STATS.strip()]
    assert [each in writing.text for each in found] == [True, True, False]
    assert [each in model.requests_of("review")[0].text for each in found] == [False, False, True]


def test_a_submission_does_not_follow_a_failed_edit_in_its_turn(run_fix):
    edit = call("edit_file", path="stats.py", old="no such text", new="")
    _, model = run_fix([Say(calls=[*edit.calls, *SUBMIT.calls])])
    assert model.requests_of("writer")[1].results[1] == "Not run: an earlier call in this turn failed."
