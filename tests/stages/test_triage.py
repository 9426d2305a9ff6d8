import pytest

from app.demo.scripted_model import call
from harness import Agent, AgentOptions
from harness.languages.python.repair import possible_repairs
from harness.workspace.checkout import open_checkout
from tests.support import GOOD_FIX, STATS, STATS_REPO, SUBMIT, TASK, write_files, writes

MISSPELLED = {**STATS_REPO, "stats.py": STATS.replace("max(values)", "max(valeus)")}
AMBIGUOUS = {"a.py": "def f(total1, total2):\n    return total\n"}


def name_error(name):
    return f"NameError: name '{name}' is not defined"


@pytest.mark.parametrize(
    ("source", "name", "repaired"),
    [
        (b"def f(count):\r\n    return 'cuont', cuont", "cuont", [b"def f(count):\r\n    return 'cuont', count"]),
        (
            "\ufeffé = amount = 1; print('é', amont)".encode(),
            "amont",
            ["\ufeffé = amount = 1; print('é', amount)".encode()],
        ),
        (
            b'"""Doc."""\r\nimport os\r\nx = json.dumps(os)\r\n',
            "json",
            [b'"""Doc."""\r\nimport json\r\nimport os\r\nx = json.dumps(os)\r\n'],
        ),
        (
            b"from __future__ import annotations\nx = Decimal(1)\n",
            "Decimal",
            [b"from __future__ import annotations\nfrom decimal import Decimal\n\nx = Decimal(1)\n"],
        ),
        (b"x = datetime.now()\n", "datetime", [b"from datetime import datetime\n\nx = datetime.now()\n"]),
        (b"x = datetime.timedelta(1)\n", "datetime", [b"import datetime\n\nx = datetime.timedelta(1)\n"]),
        (b"def f():\n    amount = 1\ndef g():\n    return amont\n", "amont", []),
        (b"def f():\n    return code + 1\n", "code", []),
        (b"x = json.dumps(1)\n", "other", []),
    ],
)
def test_the_possible_repairs_of_a_name(tmp_path, source, name, repaired):
    with open_checkout(write_files(tmp_path, {"a.py": source})) as checkout:
        assert [repair.tree.read("a.py") for repair in possible_repairs(name_error(name), checkout.base)] == repaired
        assert possible_repairs(f"Make {name} faster", checkout.base) == []


def test_the_only_repair_is_checked_and_needs_no_model_or_key(tmp_path):
    result = Agent(AgentOptions(project=write_files(tmp_path / "repo", MISSPELLED))).run(name_error("valeus"))
    assert (result.status, result.cost_usd, result.usage.steps) == ("verified", 0, 0)
    assert "+    return max(values)" in result.patch


def test_a_repair_that_a_check_holds_is_left_to_the_model(run_fix, tmp_path):
    repo = write_files(tmp_path / "held", MISSPELLED)
    result, _ = run_fix([SUBMIT, SUBMIT], task=name_error("valeus") + ". Only change `mean`.", project=repo)
    assert (result.status, result.usage.steps > 0) == ("no_patch", True)


def test_an_ambiguous_repair_is_a_question_with_options(run_fix, tmp_path):
    repo = write_files(tmp_path / "ambiguous", AMBIGUOUS)
    result, model = run_fix(task=name_error("total"), project=repo)
    assert (result.status, result.stopped, len(result.question.options), model.requests) == (
        "needs_answer",
        "question",
        2,
        [],
    )
    result, model = run_fix(task=name_error("total"), project=repo, on_question=lambda question: question.options[1])
    assert ("+    return total2" in result.patch, model.requests) == (True, [])


@pytest.mark.parametrize("task", ["fix it", "It doesn't work!", "Please fix the bug.", "???"])
def test_a_task_with_nothing_to_start_from_is_a_question(run_fix, task):
    result, model = run_fix(task=task)
    assert (result.status, bool(result.question.options), model.requests) == ("needs_answer", True, [])


def test_the_answer_becomes_part_of_the_task(run_fix):
    result, model = run_fix([*writes(GOOD_FIX), SUBMIT], task="fix it", on_question=lambda question: TASK)
    assert (result.status, TASK in model.requests[0].text) == ("verified", True)


def test_the_writers_questions_are_capped(run_fix):
    asks = [call("ask", question=f"Question {number}?", options=["a", "b"]) for number in range(3)]
    _, model = run_fix(asks, on_question=lambda question: question.options[1])
    assert [text[:22] for text in model.requests[-1].results] == ["Answer: b", "Answer: b", "Error: No questions ar"]


def test_an_unanswered_question_ends_the_run_and_keeps_the_work(run_fix):
    result, _ = run_fix([*writes(GOOD_FIX), call("ask", question="0 or None?", options=["0", "None"])])
    assert (result.status, result.question.options, len(result.files)) == ("needs_answer", ["0", "None"], 2)
