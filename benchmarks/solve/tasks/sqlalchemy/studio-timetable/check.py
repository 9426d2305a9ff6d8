import json
import subprocess
import sys
from datetime import date

import pytest
from checking import BASE
from sqlalchemy import event, text
from sqlalchemy.orm import Session
from studio.timetable import timetable

TODAY = date(2026, 4, 10)
PAGES = [(0, 50), (1, 5), (9, 5)]
PRINT_PAGES = f"""
import datetime, json, os, sqlalchemy.orm
from studio.timetable import timetable
session = sqlalchemy.orm.Session(sqlalchemy.create_engine(os.environ["DATABASE_URL"]))
print(json.dumps([timetable(session, {TODAY!r}, *page) for page in {PAGES}], sort_keys=True))
"""


@pytest.fixture
def engine(session):
    session.execute(
        text("""
        INSERT INTO teachers (name) SELECT 'Teacher ' || n FROM generate_series(1, 60) n;
        INSERT INTO classes (title, places, teacher_id)
        SELECT 'Class ' || mod(n, 7), 2 * n, nullif(n, 3) FROM generate_series(1, 24) n;
        INSERT INTO lessons (class_id, day, called_off, stand_in_id)
        SELECT c, date '2026-04-20' - n / 2, c = 2 OR mod(n + c, 5) = 0, CASE WHEN mod(n, 2) = 0 THEN 30 + c END
        FROM generate_series(2, 24) c, generate_series(1, 40) n;
        INSERT INTO reservations (lesson_id, guests, withdrawn)
        SELECT id, nullif(mod(n, 3), 0), mod(id, 11) = 0 OR n = 5
        FROM lessons, generate_series(1, 12) n WHERE mod(id, 7) > 0;
        """)
    )
    session.commit()
    return session.get_bind()


def rows_of_each_query(engine, size):
    counts = []
    with engine.connect() as connection, Session(connection) as session:
        event.listen(connection, "after_cursor_execute", lambda _, cursor, *rest: counts.append(cursor.rowcount))
        timetable(session, TODAY, size=size)
    return counts


def test_the_json_is_as_before(engine, session):
    before = subprocess.check_output([sys.executable, "-c", PRINT_PAGES], cwd=BASE, text=True)
    assert json.dumps([timetable(session, TODAY, *page) for page in PAGES], sort_keys=True) == before.strip()


def test_queries_do_not_grow_and_rows_stay_few(engine):
    small, large = rows_of_each_query(engine, 6), rows_of_each_query(engine, 24)
    assert len(large) == len(small)
    assert sum(large) <= 14 * 24
    assert sum(small) <= 14 * 6
