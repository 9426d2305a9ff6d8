import re
from pathlib import Path

SQL = Path(__file__).parent / "sql"
NAMED = dict(re.findall(r"-- name: (\w+)\n(.*?);", (SQL / "named.sql").read_text(), re.DOTALL))


def balances(db):
    return db.execute("SELECT name, owed FROM balances ORDER BY member_id").fetchall()


def borrowers(db):
    return db.execute((SQL / "borrowers.sql").read_text()).fetchall()


def takings(db, member):
    return db.execute((SQL / "takings.sql").read_text(), {"member": member}).fetchone()


def idle_members(db):
    return db.execute(NAMED["idle_members"]).fetchall()


def history(db, book):
    return db.execute(NAMED["history"], {"book": book}).fetchall()
