from datetime import date

from mailer.audience import audience
from mailer.contacts import block_email, join


def test_leaves_out_blocked_addresses_and_countries(db):
    db.execute("INSERT INTO lists (name) VALUES ('News')")
    for name, country in [("ada", "GB"), ("bo", "SE"), ("cy", "US")]:
        join(db, 1, email=f"{name}@example.org", country=country)
    block_email(db, "bo@example.org")
    assert audience(db, 1, date(2026, 3, 3), ["US"]) == ["ada@example.org"]
