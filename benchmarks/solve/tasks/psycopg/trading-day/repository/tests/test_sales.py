from datetime import UTC, date, datetime

from tills.sales import receipts, ring_up, takings


def test_the_small_hours_belong_to_the_night_before(db):
    db.execute("INSERT INTO bars (name, time_zone) VALUES ('Soho', 'Europe/London')")
    ring_up(db, 1, datetime(2026, 1, 9, 22, tzinfo=UTC), 700)
    ring_up(db, 1, datetime(2026, 1, 10, 2, tzinfo=UTC), 500)
    assert takings(db, 1, date(2026, 1, 9), date(2026, 1, 10)) == [(date(2026, 1, 9), 1200), (date(2026, 1, 10), 0)]
    assert receipts(db, 1, date(2026, 1, 9)) == [(1, 700), (2, 500)]
