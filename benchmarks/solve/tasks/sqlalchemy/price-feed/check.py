import random

from feed.offers import Message, apply_batch, offers
from sqlalchemy import event


def test_batches_act_like_single_messages_in_sequence(session):
    chance, held = random.Random(1), {}
    values = [None, None, None, 0, 1, 2, 3]
    sent = [Message(f"sku{chance.randrange(25)}", n, chance.choice(values), chance.choice(values)) for n in range(400)]
    for start in [0, 30, 90, 60, 150, 180, 120, 240, 300, 300]:
        batch = chance.choices(sent[start : start + 100], k=70)
        apply_batch(session, list(batch))
        for message in sorted(batch, key=lambda message: message.sequence):
            _, sequence, cents, stock = held.get(message.sku, (None, -1, None, None))
            if message.sequence > sequence:
                cents = cents if message.cents is None else message.cents
                stock = stock if message.stock is None else message.stock
                held[message.sku] = (message.sku, message.sequence, cents, stock)
        rows = session.execute(offers.select().with_only_columns(*offers.c["sku", "sequence", "cents", "stock"]))
        assert {row.sku: tuple(row) for row in rows} == held


def test_a_large_batch_takes_few_queries(session):
    queries = []
    event.listen(session.connection(), "after_cursor_execute", lambda *call: queries.append(call[2]))
    apply_batch(session, [])
    apply_batch(session, [Message(f"sku{n % 500}", n, cents=n) for n in range(2000)])
    assert len(queries) <= 20
    assert len(session.execute(offers.select()).all()) == 500
