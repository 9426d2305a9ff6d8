from datetime import date

import pytest
from mailer.audience import audience
from mailer.contacts import block_email, join, record_stop

DAY = date(2026, 3, 3)


@pytest.fixture(autouse=True)
def members(db):
    db.execute("INSERT INTO lists (name) VALUES ('News'), ('Offers')")
    join(db, 1, email="Ada@x.org", country="GB")
    join(db, 1, email="bo@x.org", phone="+4670")
    join(db, 1, phone="+4471", country="GB")
    join(db, 1, email="cy@x.org", country="US")
    join(db, 2, email="di@x.org")


def test_members_without_an_address_get_no_mail(db):
    assert audience(db, 1, DAY) == ["Ada@x.org", "bo@x.org", "cy@x.org"]


def test_a_stop_reply_blocks_no_address(db):
    record_stop(db, "+4670")
    assert audience(db, 1, DAY) == ["Ada@x.org", "bo@x.org", "cy@x.org"]


def test_an_unknown_country_is_not_left_out(db):
    assert audience(db, 1, DAY, ["US", "SE"]) == ["Ada@x.org", "bo@x.org"]


def test_only_blocks_in_force_count(db):
    record_stop(db, "+4471")
    block_email(db, "aDA@x.org")
    block_email(db, "bo@x.org", list_id=2)
    block_email(db, "bo@x.org", until=date(2026, 3, 2))
    block_email(db, "cy@x.org", list_id=1, until=DAY)
    assert audience(db, 1, DAY) == ["bo@x.org"]
