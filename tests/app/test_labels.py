"""The text that was labelled last is the one that is worked on."""

import pytest

from app.demo.scripted_model import Raw, Script
from tests.app.test_feedback import SUBMITS, during, edit

pytestmark = pytest.mark.usefixtures("in_process")

CORRECTED = "It should say farewell."


def relabel(site):
    site.github.edit(site.issue, title="Say farewell", body=CORRECTED)
    return [site.github.unlabel(site.repository, site.issue, "agent:fix"), site.label()]


def test_a_round_on_a_text_that_was_replaced_publishes_nothing(site, scripted):
    later = []
    correct = during(lambda: later.extend(relabel(site)), edit("hello", "goodbye"))
    model = scripted(writer=[correct, *SUBMITS, edit("hello", "farewell"), *SUBMITS])

    assert site.run().outcome == "withdrawn"
    assert "edited and labelled again" in site.status and list(site.repository.branches) == ["trunk"]

    assert site.deliver(*later) == ["idle", "unverified"]
    brief = model.requests_of("writer")[3].text
    assert CORRECTED in brief and "should say goodbye" not in brief and site.file().startswith("farewell")


def test_a_late_delivery_of_the_earlier_label_does_nothing(site, scripted):
    model = scripted(writer=[edit("hello", "farewell"), *SUBMITS])
    first, (_, last) = site.label(), relabel(site)

    assert site.deliver(first) == ["withdrawn"] and not model.requests
    assert site.deliver(last, first) == ["unverified", "withdrawn"]
    assert "Opened draft" in site.status


def test_a_new_text_is_worked_on_in_the_open_pull_request_even_after_a_failure(site, model, scripted):
    site.run()
    outage = [Raw(400, {"error": {"message": "Down for the day"}})] * 3
    scripted(Script(**dict.fromkeys(vars(Script()), outage)))
    assert site.deliver(*relabel(site)) == ["idle", "failed"]
    assert "add it again" in site.pull.comments[-1].body and site.file().startswith("goodbye")

    model = scripted(writer=[edit("goodbye", "farewell"), *SUBMITS])
    assert site.run().outcome == "unverified"

    brief = model.requests_of("writer")[0].text
    assert CORRECTED in brief and "should say goodbye" not in brief and "already hold a patch" in brief
    assert site.file().startswith("farewell") and site.pull.title == "[unverified] Say farewell"
    assert len(site.commits()) == 2 and "/pull/2" in site.status
    assert site.run().outcome == "already_open"
