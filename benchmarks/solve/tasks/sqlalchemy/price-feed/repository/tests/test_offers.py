from feed.offers import Message, apply_batch, offers


def test_a_message_changes_only_what_it_names(session):
    apply_batch(session, [Message("kettle", 1, cents=2500, stock=4), Message("mug", 2, cents=600)])
    apply_batch(session, [Message("kettle", 3, stock=3)])
    assert session.execute(offers.select().order_by("sku")).all() == [("kettle", 3, 2500, 3), ("mug", 2, 600, None)]
