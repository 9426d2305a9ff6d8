from datetime import UTC, datetime

import pytest
from rooms.bookings import SlotTaken, book, cancel, move


def at(hour):
    return datetime(2026, 5, 4, hour, tzinfo=UTC)


@pytest.fixture(autouse=True)
def rooms(db):
    db.execute("INSERT INTO rooms (name) VALUES ('Oak'), ('Elm')")


def test_a_taken_slot_is_refused(db):
    book(db, 1, at(9), at(11))
    book(db, 1, at(11), at(12))
    with pytest.raises(SlotTaken):
        book(db, 1, at(10), at(11))


def test_moving_and_cancelling_free_the_slot(db):
    move(db, book(db, 1, at(9), at(10)), 2, at(9), at(10))
    cancel(db, book(db, 1, at(9), at(10)))
    assert book(db, 1, at(9), at(10))
