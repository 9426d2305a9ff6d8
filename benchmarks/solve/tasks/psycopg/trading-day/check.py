from datetime import UTC, date, datetime, timedelta

import pytest
from tills.sales import receipts, ring_up, takings


# Each case: a first day, and the hour at which it and the next three start, counted from its midnight in UTC.
@pytest.mark.parametrize(
    ("zone", "first", "starts"),
    [
        ("Europe/London", date(2026, 7, 1), [3, 27, 51, 75]),
        ("Europe/London", date(2026, 3, 27), [4, 28, 51, 75]),
        ("America/Chicago", date(2026, 3, 6), [10, 34, 57, 81]),
        ("America/Chicago", date(2026, 10, 30), [9, 33, 58, 82]),
        ("Pacific/Auckland", date(2026, 4, 3), [-9, 15, 40, 64]),
        ("Pacific/Auckland", date(2026, 9, 25), [-8, 16, 39, 63]),
    ],
)
def test_days_start_at_four_on_the_wall_clock(db, zone, first, starts):
    db.execute("INSERT INTO bars (name, time_zone) VALUES ('Here', %s), ('Soho', 'Europe/London')", [zone])
    midnight = datetime(first.year, first.month, first.day, tzinfo=UTC)
    sales = []
    for start in starts:
        for seconds in (-1, 0):
            moment, cents = midnight + timedelta(hours=start, seconds=seconds), 2 ** len(sales)
            sales.append((ring_up(db, 1, moment, cents), cents))
            ring_up(db, 2, moment, 1000)
    days = {first + timedelta(days=n): sales[2 * n + 1 : 2 * n + 3] for n in range(3)}
    assert takings(db, 1, first, max(days)) == [(day, sum(cents for _, cents in sold)) for day, sold in days.items()]
    assert {day: receipts(db, 1, day) for day in days} == days
    assert takings(db, 1, date(2026, 1, 1), date(2026, 1, 1)) == [(date(2026, 1, 1), 0)]
