import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import psycopg
import pytest
from checking import deploy, released_postgres
from rooms.bookings import SlotTaken, book, cancel, is_free, move
from rooms.undo import undo_cancel

WAYS = ("book", "move", "undo")
DAYS = itertools.count(1)


def at(day, hour):
    return datetime(2026, 5, day, hour, tzinfo=UTC)


@pytest.fixture(scope="module")
def url():
    url = released_postgres()
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("""
            INSERT INTO rooms (name) VALUES ('Oak'), ('Elm'), ('Ash'), ('Yew');
            INSERT INTO bookings (room_id, starts_at, ends_at)
            VALUES (1, '2025-01-06 09:00Z', '2025-01-06 11:00Z'), (1, '2025-01-06 10:00Z', '2025-01-06 12:00Z'),
                (3, '2026-06-01 09:00Z', '2026-06-01 10:00Z');
        """)
        clashes = "SELECT id, room_id, starts_at, ends_at, cancelled FROM bookings ORDER BY id"
        before = db.execute(clashes).fetchall()
        deploy(url)
        assert db.execute(clashes).fetchall() == before
    return url


def request(url, way, room, spare_room, start, end):
    """Sets the scene, and returns what a request then does to take the slot."""
    if way == "book":
        return lambda db: book(db, room, start, end)
    with psycopg.connect(url) as db:
        booking = book(db, spare_room if way == "move" else room, start, end)
        if way == "move":
            return lambda db: move(db, booking, room, start, end)
        cancel(db, booking)
        return lambda db: undo_cancel(db, booking)


def overlap(url, first, second):
    """Runs the second request while the first is open. Returns whether it waited, and what it raised."""
    with (
        ThreadPoolExecutor() as pool,
        psycopg.connect(url) as two,
        psycopg.connect(url) as one,
        psycopg.connect(url, autocommit=True) as observer,
    ):
        first(one)
        pid = two.info.backend_pid
        running = pool.submit(second, two)
        while not running.done() and not observer.execute("SELECT pg_blocking_pids(%s)", [pid]).fetchone()[0]:
            time.sleep(0.01)
        waited = not running.done()
        one.commit()
        if error := running.exception():
            two.rollback()
        return waited, error


@pytest.mark.parametrize(("first", "second"), list(itertools.product(WAYS, WAYS)))
def test_the_second_of_two_is_refused(url, first, second):
    day = next(DAYS)
    one, two = request(url, first, 1, 3, at(day, 9), at(day, 11)), request(url, second, 1, 4, at(day, 10), at(day, 12))
    assert isinstance(overlap(url, one, two)[1], SlotTaken)


def test_a_booking_from_before_the_deploy_cannot_clash_either(url):
    slot = at(day := next(DAYS), 9), at(day, 10)
    assert isinstance(overlap(url, lambda db: book(db, 1, *slot), lambda db: move(db, 3, 1, *slot))[1], SlotTaken)


@pytest.mark.parametrize("way", WAYS)
def test_other_rooms_do_not_wait(url, way):
    slot = at(day := next(DAYS), 9), at(day, 10)
    assert overlap(url, request(url, way, 1, 3, *slot), request(url, way, 2, 4, *slot)) == (False, None)


def test_both_get_slots_that_only_touch(url):
    day = next(DAYS)
    one, two = (request(url, "book", 1, 3, at(day, hour), at(day, hour + 1)) for hour in (9, 10))
    assert overlap(url, one, two)[1] is None


def test_the_displays_still_read(url):
    with psycopg.connect(url) as db:
        db.read_only = True
        assert is_free(db, 1, at(31, 9), at(31, 10))
