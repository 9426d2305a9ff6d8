from datetime import UTC, date, datetime, timedelta

import pytest
from growth.report import conversion


def day(number):
    return datetime(2026, 2, 1, 12, tzinfo=UTC) + timedelta(days=number)


@pytest.mark.parametrize(
    ("starts", "payments", "expected"),
    [
        ([0], [], (1, 0, None)),
        ([0], [(1, 0), (14, 900)], (1, 0, None)),
        ([0], [(0, 900)], (1, 1, 0)),
        ([0], [(1, 0), (2.5, 900), (2.5, 900), (6, 900)], (1, 1, 2.5)),
        ([0], [(-90, 900)], (1, 0, None)),
        ([-100, 0], [(-90, 900), (3, 900)], (1, 1, 3)),
        ([0, 27], [(2, 900), (33, 900)], (2, 2, 4)),
        ([0, 20], [(21, 900)], (2, 1, 1)),
    ],
    ids=["never", "too late", "at once", "several", "only before", "won back", "twice", "second time"],
)
def test_each_trial_is_judged_on_its_own(client, starts, payments, expected):
    trials = [(number, 1, "ads", day(start)) for number, start in enumerate(starts, 1)]
    client.insert("trials", [*trials, (8, 2, "blog", day(0)), (9, 3, "blog", day(0))])
    client.insert("payments", [(2, day(1), 900), *((1, day(when), cents) for when, cents in payments)])
    assert conversion(client, date(2026, 2, 1), date(2026, 2, 28)) == [("ads", *expected), ("blog", 2, 1, 1)]
