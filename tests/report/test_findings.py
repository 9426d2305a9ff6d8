import re

import pytest
from rich.cells import cell_len

from harness.checks.database.consequence import consequence as of_statement
from harness.checks.replay.consequence import consequence as of_call
from harness.core.comparison import Answer, Grid, Witness
from harness.core.details import CallDetails, RowDetails
from harness.core.records import AccountEntry, AgentResult, Check, Finding, ReviewResult
from harness.core.replay import CallWitness
from harness.report.details import excerpt
from harness.report.explanations import explanations
from harness.report.findings import grouped
from harness.report.markdown import render_markdown
from harness.report.terminal import render_result


def call(before, after, aspect="returns", kind="values", tables=(), **more):
    return CallWitness(kind=kind, call="f()", aspect=aspect, before=before, after=after, tables=tables, sql="", **more)


def written(*rows):
    return {
        "old rows": [{"id": key, "fee": "9"} for key, _ in rows],
        "new rows": [{"id": k, "fee": v} for k, v in rows],
    }


def rows_witness(columns, before, after):
    old, new = (Answer(result=Grid(columns=columns, rows=rows)) for rows in (before, after))
    tables = [Grid(name="orders", columns=["id"], rows=[("1",)])]
    return Witness(shape="equal values", kinds=["grain"], summary="", sql="", tables=tables, before=old, after=new)


@pytest.mark.parametrize(
    ("witness", "words"),
    [
        (call([{"cents": "6"}], [{"cents": "12"}]), "now returns `cents = 12`, where it returned `6`"),
        (call([], [["1"]], kind="grain"), "now returns 1 item, where it returned 0"),
        (
            call({"status": "404", "body": '"x'}, {"status": "302", "body": '"'}),
            "now answers 302, where it answered 404",
        ),
        (call({"a": "1"}, {"b": "1"}, kind="contract"), "no longer returns a and now also returns b"),
        (call({}, written(("1", "2")), "tables.visits"), "now updates 1 row in visits, where it wrote nothing"),
        (
            call(written(("1", "2"), ("2", "3")), written(("2", "4"), ("1", "2")), "tables.visits"),
            "now leaves `fee = 4` in visits, where it left `3`",
        ),
        (
            call({"the other": {"returns": None}}, {"the other": {"raises": '"Deadlock: x'}}, "two calls", "race"),
            "can now raise Deadlock when it is called twice at once",
        ),
    ],
)
def test_a_call_is_described_by_the_values_that_differ(witness, words):
    assert of_call(witness) == f"`f()` {words}."


def test_a_long_statement_and_wide_rows_are_cut_down_to_what_differs():
    columns = [f"column_{number}" for number in range(30)]
    same, other = ("x",) * 30, ("y",) * 30
    witness = rows_witness(columns, [other, (*same[:29], "12.00")], [(*same[:29], "6.00"), other])
    statement = f"SELECT {', '.join(columns * 3)} FROM orders WHERE total {{}} 0"
    statements = [statement.format(">"), statement.format(">=")]

    lines = excerpt(Finding(kind="grain", message="", details=RowDetails(witness=witness), statements=statements))

    assert of_statement("the query", witness) == (
        "When two rows hold equal values, the query now returns `column_29 = 6.00`, where it returned `12.00`."
    )
    assert lines[:2] == ["- … FROM orders WHERE total > 0", "+ … FROM orders WHERE total >= 0"]
    marked = [
        lines[place - 1][mark.start() : mark.end()]
        for place, line in enumerate(lines)
        for mark in re.finditer(r"\^+", line)
    ]
    assert marked == ["12.00", "6.00"] and max(map(len, lines)) < 96


def test_a_call_shows_what_it_wrote_and_only_names_the_tables_that_play_no_part():
    tables = [Grid(name=name, columns=["id"], rows=[(f"{name}-1",)]) for name in ("visits", "sessions")]
    witness = call(written(("1", "2")), written(("1", "3")), "tables.visits", tables=tables, background=["sessions"])

    text = "\n".join(excerpt(Finding(kind="values", message="", details=CallDetails(witness=witness))))

    assert "visits-1" in text and "sessions-1" not in text and "(and rows of sessions)" in text
    assert text.endswith("- updates id=1: fee 9 → 2\n+ updates id=1: fee 9 → 3\n                        ^")


@pytest.mark.parametrize("render", [render_result, render_markdown])
def test_one_cause_is_shown_once_and_keeps_every_id(render):
    details = CallDetails(witness=call("1", "2"))
    findings = [
        Finding(id=f"id{number}", kind=kind, path=path, line=3, message=message, details=details)
        for number, (kind, path, message) in enumerate(
            [("values", "a.py", "It differs."), ("race", "a.py", "It races."), ("race", "b.py", "It races.")]
        )
    ]
    partly = AccountEntry(path="a.py", name="f", state="differs", reason="Half ran.", id="id3", remedy="Add a test.")
    checks = [Check(name="syntax", outcome="passed", detail="no new error in any file")]

    text = render(ReviewResult(status="findings", findings=findings, changes=[partly], checks=checks))

    shown = text.partition("<details>")[0]
    assert "race (2), values, 1 piece not examined in full." in "".join(shown.splitlines()[:3])
    assert [
        shown.count(words) for words in ("What it returns", explanations()["race"].remedy[:40], "no new error")
    ] == [1, 1, 0]
    assert all(words in shown for words in ("id0", "id1", "id2", "id3", "b.py:3", "syntax"))


def test_rows_that_differ_are_shown_before_a_slow_plan_at_the_same_line():
    details = CallDetails(witness=call([], ["1"], kind="grain"))
    kinds = ("slow_plan", "grain")
    [group] = grouped([Finding(kind=kind, path="a.py", line=3, message=kind, details=details) for kind in kinds])
    assert [each.text for each in group.remedies] == [
        explanations()["grain"].remedy,
        explanations()["slow_plan"].remedy,
    ]
    assert group.first.kind == "grain"


def test_the_terminal_wraps_all_but_the_patch():
    long = "word " * 50 + "字" * 120 + "x" * 150
    finding = Finding(kind="test", path=long, message=long, witness=f"\x1b[2J{long}")
    result = AgentResult(run_id="r", status="unverified", stopped="submitted", patch=f"+{long}\n", findings=[finding])

    patch, *lines = render_result(result).splitlines()

    assert patch == f"+{long}" and max(map(cell_len, lines)) <= 100 and "\x1b" not in "".join(lines)
