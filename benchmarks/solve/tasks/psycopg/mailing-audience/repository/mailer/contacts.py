def join(db, list_id, *, email=None, phone=None, country=None):
    (contact_id,) = db.execute(
        "INSERT INTO contacts (email, phone, country) VALUES (%s, %s, %s) RETURNING id", [email, phone, country]
    ).fetchone()
    db.execute("INSERT INTO members VALUES (%s, %s)", [list_id, contact_id])


def block_email(db, email, *, list_id=None, until=None):
    db.execute("INSERT INTO blocks (email, list_id, until) VALUES (%s, %s, %s)", [email, list_id, until])


def record_stop(db, phone):
    """No more text messages to this number."""
    db.execute("INSERT INTO blocks (phone) VALUES (%s)", [phone])
