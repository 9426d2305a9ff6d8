from rooms.bookings import SlotTaken, is_free


def undo_cancel(db, booking_id):
    """Behind the "Undo" link that follows a cancellation."""
    slot = db.execute("SELECT room_id, starts_at, ends_at FROM bookings WHERE id = %s", [booking_id]).fetchone()
    if not is_free(db, *slot, ignoring=booking_id):
        raise SlotTaken
    db.execute("UPDATE bookings SET cancelled = false WHERE id = %s", [booking_id])
