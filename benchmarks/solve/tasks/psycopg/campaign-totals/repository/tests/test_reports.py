from giving.reports import campaign_totals


def test_totals(db):
    db.execute("INSERT INTO campaigns (name) VALUES ('Roof'), ('Books')")
    db.execute("INSERT INTO gifts (campaign_id, donor_email, cents) VALUES (1, 'a@example.org', 500), (2, NULL, 900)")
    db.execute("INSERT INTO refunds (gift_id, cents) VALUES (1, 100)")
    assert campaign_totals(db) == [("Books", 1, 0, 900, 0), ("Roof", 1, 1, 500, 100)]


def test_tag_filter(db):
    db.execute("INSERT INTO campaigns (name) VALUES ('Roof'), ('Books')")
    db.execute("INSERT INTO campaign_tags VALUES (1, 'building'), (2, 'school')")
    assert [row.name for row in campaign_totals(db, ["school"])] == ["Books"]
