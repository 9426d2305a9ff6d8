"""Each function runs in its request's transaction, at READ COMMITTED. The web layer commits or rolls back."""


class SlotTaken(Exception):
    pass


def is_free(db, room_id, starts_at, ends_at, ignoring=None):
    """Also drawn on the wall displays, which read from a replica in read-only transactions."""
    clash = db.execute(
        """
        SELECT id FROM bookings
        WHERE room_id = %s AND NOT cancelled AND starts_at < %s AND ends_at > %s AND id IS DISTINCT FROM %s
        """,
        [room_id, ends_at, starts_at, ignoring],
    ).fetchone()
    return clash is None


def book(db, room_id, starts_at, ends_at):
    if not is_free(db, room_id, starts_at, ends_at):
        raise SlotTaken
    return db.execute(
        "INSERT INTO bookings (room_id, starts_at, ends_at) VALUES (%s, %s, %s) RETURNING id",
        [room_id, starts_at, ends_at],
    ).fetchone()[0]


def move(db, booking_id, room_id, starts_at, ends_at):
    if not is_free(db, room_id, starts_at, ends_at, ignoring=booking_id):
        raise SlotTaken
    db.execute(
        "UPDATE bookings SET room_id = %s, starts_at = %s, ends_at = %s WHERE id = %s",
        [room_id, starts_at, ends_at, booking_id],
    )


def cancel(db, booking_id):
    db.execute("UPDATE bookings SET cancelled = true WHERE id = %s", [booking_id])
