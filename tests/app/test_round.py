import time

import pytest

from app.demo.github.state import BOT, StandInComment, StandInPull
from app.demo.scripted_model import Raw, Script, call
from app.github.api import GitHubError

pytestmark = pytest.mark.usefixtures("in_process")

MARKER = "<!-- querywright:status v1 "


def test_a_round_publishes_on_the_default_branch_with_narrow_fresh_tokens(site, model):
    site.github.create_repository("acme/secrets", {"key": b"x"})
    grants, during = site.github.state.grants, []
    edit, *submits = model.script.writer

    def an_hour_passes(_):
        during.extend(grants.values())
        for grant in during:
            grant.expires_at = time.time() - 1
        return edit

    model.script = Script(writer=[an_hour_passes, *submits])
    request = site.request()
    site.issue.body = "Added after the label."

    ending = site.run(request)

    (pull,) = site.repository.pulls
    assert (pull.base, pull.head, pull.draft) == ("trunk", "querywright/issue-1", True)
    assert "Fixes #1. Checked against `trunk`" in pull.body
    assert site.repository.git("show", f"{pull.head}:greeting.txt") == "goodbye\r\nworld"
    assert site.repository.git("rev-parse", f"{pull.head}^{{tree}}") in pull.body
    assert ending.pull.html_url in site.status
    assert "should say goodbye" in model.requests[0].text
    assert not [sent for sent in model.requests if "Added after" in sent.text]
    assert [grant.permissions["contents"] for grant in during] == ["read"]
    (check_run,) = site.repository.check_runs
    assert (check_run.commit, check_run.conclusion) == (site.repository.branches[pull.head], "neutral")
    assert check_run.title.startswith("Unverified: ")
    assert all(grant.repository_ids == [site.repository.id] for grant in grants.values())
    assert all(grant.revoked or grant in during for grant in grants.values())

    calls, site.issue.body = len(model.requests), request.labelling.body
    assert site.run().outcome == "already_open"
    assert (len(model.requests), len(site.repository.pulls)) == (calls, 1)
    assert ending.pull.html_url in site.status


def test_a_question_is_answered_by_a_writers_comment_and_the_work_goes_on(site, model):
    question = call("ask", question="Which language, @everyone?", options=["English", "Welsh"])
    edit, *submits = model.script.writer
    draft = call("create_file", path="draft.py", content="KEPT = True\n")
    model.script = Script(writer=[draft, question, edit, *submits])

    assert site.run(require_mention=True).outcome == "needs_answer"

    assert "Which language, `@everyone?`" in site.status and "2. Welsh" in site.status
    assert not site.repository.pulls and list(site.repository.branches) == ["trunk"]
    calls = len(model.requests)
    assert site.say("Klingon", sender="visitor", on=site.issue) == "idle" and len(model.requests) == calls

    assert site.say("2", on=site.issue, require_mention=True) == "unverified"

    brief = model.requests_of("writer")[2].text
    assert "Welsh" in brief and "Klingon" not in brief
    assert site.file().startswith("goodbye") and site.file("draft.py") == "KEPT = True"
    assert f"/pull/{site.pull.number}" in site.issue.comments[-1].body


@pytest.mark.parametrize("asked_in", ["the issue", "a comment"])
def test_the_base_that_a_writer_asks_for_is_honoured(site, model, asked_in):
    site.repository.commit("release", {"only-there": b"x"})
    site.github.comment(site.repository, site.issue, "Base: nowhere", sender="visitor")
    if asked_in == "the issue":
        site.issue.body += "\n\nBase: `release`"
    else:
        site.github.comment(site.repository, site.issue, "/querywright base release")

    site.run()

    assert site.pull.base == "release" and "Checked against `release`" in site.pull.body
    assert site.file("only-there") == "x" and len(site.commits()) == 1


def test_a_base_that_does_not_exist_is_named(site, model):
    site.issue.body += "\n\nBase branch: relaese"

    assert site.run().outcome == "failed"

    assert "no branch named relaese" in site.status and not model.requests


def test_the_limits_reach_the_harness_and_no_patch_opens_nothing(site, model):
    model.script = Script(writer=[call("read_file", path="greeting.txt")] * 9)

    assert site.run(max_steps=2).outcome == "no_patch"

    assert 0 < len(model.requests) <= 2
    assert "No pull request was opened" in site.status and not site.repository.pulls


def test_a_harness_that_cannot_run_is_reported_with_its_remedy(site, model):
    refusal = [Raw(401, {"error": {"message": f"Incorrect API key: {model.environment['OPENAI_API_KEY']}"}})]
    model.script = Script(writer=refusal, scout=refusal, ledger=refusal)

    assert site.run().outcome == "failed"

    assert "Check OPENAI_API_KEY" in site.status
    assert model.environment["OPENAI_API_KEY"] not in site.status


@pytest.mark.parametrize("role", ["triage", "read", None])
def test_a_labeller_without_write_access_starts_nothing(site, model, role):
    if role:
        site.repository.roles["visitor"] = role

    assert site.run(site.request("visitor")).outcome == "refused"

    assert "`visitor` has no write access" in site.status
    assert not model.requests


def test_a_refusal_leaves_an_earlier_report_alone(site, model):
    site.issue.comments.append(StandInComment(1, BOT, [f"{MARKER}verified -->\nOpened"]))

    assert site.run(site.request("visitor")).outcome == "refused"

    assert site.status.endswith("Opened")


@pytest.mark.parametrize("undo", [{"state": "closed"}, {"labels": []}])
def test_a_late_delivery_for_a_withdrawn_request_does_nothing(site, model, undo):
    request = site.request()
    vars(site.issue).update(undo)

    assert site.run(request).outcome == "withdrawn"

    assert not model.requests and not site.issue.comments


def test_only_our_own_comment_is_edited_however_far_down(site, model):
    lookalikes = [StandInComment(n, ("owner", "other[bot]")[n % 2], [f"{MARKER}working -->"]) for n in range(130)]
    ours = StandInComment(500, BOT, [f"{MARKER}failed -->"])
    site.issue.comments += [*lookalikes, ours]
    site.repository.roles["keeper"] = "maintain"
    site.repository.commit("querywright/issue-1", {"more": b"x"})
    site.repository.issues[2] = StandInPull(2, "Say goodbye", "", BOT, head="querywright/issue-1", base="trunk")

    assert site.run(site.request("keeper")).outcome == "already_open"

    assert "/pull/2" in ours.body and len(site.issue.comments) == 131
    assert all(len(comment.versions) == 1 for comment in lookalikes)


def test_a_renamed_repository_is_followed_and_an_empty_one_explained(site, model):
    site.repository = site.github.create_repository("acme/old", {})
    site.issue = site.repository.open_issue("Start", None)
    request = site.request()
    site.repository.full_name = "acme/new"
    site.github.state.repositories["acme/new"] = site.repository

    assert site.run(request).outcome == "failed"

    assert "main, has no commits" in site.status


def test_another_repository_under_the_same_name_is_not_touched(site, model):
    request = site.request()
    site.github.state.repositories["acme/old"] = site.repository
    other = site.github.create_repository("acme/shop", {"a": b""})
    issue = other.open_issue("Unrelated", None)

    with pytest.raises(GitHubError, match="404"):
        site.run(request)

    assert not issue.comments
