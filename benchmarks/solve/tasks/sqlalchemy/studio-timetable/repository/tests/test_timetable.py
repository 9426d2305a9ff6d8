from datetime import date

from studio.models import Class, Lesson, Reservation, Teacher
from studio.timetable import timetable


def test_shows_the_coming_lessons(session):
    lessons = [Lesson(day=date(2026, 4, 1)), Lesson(day=date(2026, 4, 8), reservations=[Reservation(guests=1)])]
    session.add(Class(title="Tango", places=10, teacher=Teacher(name="Ines"), lessons=lessons))
    session.commit()
    assert timetable(session, date(2026, 4, 2)) == [
        {"title": "Tango", "next": [{"day": "2026-04-08", "teacher": "Ines", "free": 8}]}
    ]
