from datetime import UTC
from pathlib import Path

SQL = Path(__file__).parent / "sql"


def ring_up(db, bar_id, moment, cents):
    rung_at = moment.astimezone(UTC).replace(tzinfo=None)
    query = "INSERT INTO sales (bar_id, rung_at, cents) VALUES (%s, %s, %s) RETURNING id"
    return db.execute(query, [bar_id, rung_at, cents]).fetchone()[0]


def takings(db, bar_id, first, last):
    """(day, cents) for each trading day from the first to the last."""
    return db.execute((SQL / "takings.sql").read_text(), {"bar": bar_id, "first": first, "last": last}).fetchall()


def receipts(db, bar_id, day):
    """(id, cents) for each sale of a trading day, earliest first."""
    return db.execute((SQL / "receipts.sql").read_text(), {"bar": bar_id, "day": day}).fetchall()
