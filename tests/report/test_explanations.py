"""Each kind of report leads to the manual's entry for a finding."""

import json

import pytest
from typer.testing import CliRunner

from app.cli import cli
from app.round.inline import line_comments
from harness.core.errors import QuerywrightError
from harness.core.records import AgentResult, Finding, ReviewResult
from harness.core.settings import Settings
from harness.report.annotations import remarks
from harness.report.markdown import render_markdown
from harness.report.sarif import write_sarif
from harness.report.terminal import render_result

DOCS = "https://github.example/acme/querywright/blob/v1/docs"
LINK = f"{DOCS}/findings.md#data_loss"
EXAMPLE, REMEDY = "`DROP COLUMN notes`", "Copy the values elsewhere first"
FINDINGS = [Finding(kind="data_loss", path="1.sql", line=line, message=f"Lost {line}.") for line in (1, 2)]
REVIEW = ReviewResult(status="findings", findings=FINDINGS)


def sarif_rule(folder):
    write_sarif(REVIEW, folder / "out.sarif")
    [rule] = json.loads((folder / "out.sarif").read_text())["runs"][0]["tool"]["driver"]["rules"]
    return rule


def inline_comment():
    [comment] = line_comments(FINDINGS[:1], {"1.sql": [1]}, str).values()
    return comment.body


def test_reports_link_to_the_entry_where_the_address_is_known(monkeypatch, tmp_path):
    monkeypatch.setenv("QUERYWRIGHT_DOCS_URL", f"{DOCS}/")

    assert f"- **[Data loss]({LINK})**: Lost 1." in render_markdown(REVIEW) and EXAMPLE not in render_markdown(REVIEW)
    assert f"([`data_loss`]({LINK}))" in inline_comment()
    assert remarks(REVIEW)[0].text.endswith(LINK)
    assert sarif_rule(tmp_path)["helpUri"] == LINK


def test_reports_quote_the_entry_where_it_is_not(tmp_path):
    body, rule = render_markdown(REVIEW), sarif_rule(tmp_path)

    assert body.count(EXAMPLE) == 1 and "](" not in body + inline_comment()
    assert EXAMPLE in rule["help"]["text"] and REMEDY in rule["help"]["text"] and "helpUri" not in rule


@pytest.mark.parametrize("url", ["docs", "javascript:x", "https://me:secret@host/docs", "https://host/a) [b](c"])
def test_an_address_that_cannot_be_published_is_refused_at_the_start(monkeypatch, url):
    monkeypatch.setenv("QUERYWRIGHT_DOCS_URL", url)

    with pytest.raises(QuerywrightError, match="QUERYWRIGHT_DOCS_URL is not usable"):
        Settings.load()


@pytest.mark.parametrize(
    "result", [REVIEW, AgentResult(run_id="1", status="unverified", stopped="submitted", findings=FINDINGS)]
)
def test_the_command_that_a_terminal_report_names_prints_the_entry(result):
    command = render_result(result).partition(": querywright ")[2].splitlines()[0]

    printed = " ".join(CliRunner().invoke(cli, command).output.split())

    assert EXAMPLE in printed and f"To do: {REMEDY}" in printed


def test_explain_takes_a_kind_as_a_pull_request_spells_it_and_lists_the_kinds_for_any_other_word():
    assert EXAMPLE in CliRunner().invoke(cli, ["explain", "Data loss"]).output
    with pytest.raises(QuerywrightError, match="The kinds are grain, null, "):
        CliRunner().invoke(cli, ["explain", "loss"], catch_exceptions=False)
