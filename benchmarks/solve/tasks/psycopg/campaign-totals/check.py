import pytest
from giving.reports import campaign_totals

SPRING, ROOF, QUIET, NEW = (
    ("Spring", 4, 1, 14000, 3000),
    ("Roof", 1, 1, 15000, 0),
    ("Quiet", 0, 0, 0, 0),
    ("New", 0, 0, 0, 0),
)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ([], [ROOF, SPRING, NEW, QUIET]),
        (["school"], [SPRING, QUIET]),
        (["school", "annual"], [ROOF, SPRING, QUIET]),
        (["school", "school"], [SPRING, QUIET]),
        (["unused"], []),
    ],
)
def test_figures_agree_with_the_gifts(db, tags, expected):
    db.execute("""
        INSERT INTO campaigns (name) VALUES ('Spring'), ('Roof'), ('Quiet'), ('New');
        INSERT INTO campaign_tags VALUES (1, 'school'), (1, 'annual'), (2, 'annual'), (3, 'school');
        INSERT INTO gifts (campaign_id, donor_email, cents, state) VALUES
            (1, 'a@example.org', 5000, 'settled'), (1, 'a@example.org', 5000, 'settled'),
            (1, NULL, 2000, 'settled'), (1, NULL, 2000, 'settled'), (1, 'b@example.org', 700, 'failed'),
            (2, 'a@example.org', 15000, 'settled'), (3, 'c@example.org', 100, 'pledged');
        INSERT INTO refunds (gift_id, cents) VALUES (1, 1000), (1, 1000), (3, 1000), (5, 700);
    """)
    assert campaign_totals(db, tags) == expected
