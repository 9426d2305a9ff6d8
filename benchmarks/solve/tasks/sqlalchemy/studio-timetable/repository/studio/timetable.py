from sqlalchemy import select

from studio.models import Class

LESSONS_SHOWN = 3


def timetable(session, today, page=0, size=50):
    classes = session.scalars(select(Class).order_by(Class.title, Class.id).offset(page * size).limit(size)).all()
    return [{"title": each.title, "next": _next_lessons(each, today)} for each in classes]


def _next_lessons(class_, today):
    coming = [lesson for lesson in class_.lessons if lesson.day >= today and not lesson.called_off]
    return [_describe(class_, lesson, sum(r.people for r in lesson.reservations)) for lesson in coming[:LESSONS_SHOWN]]


def _describe(class_, lesson, people):
    teacher = lesson.stand_in or class_.teacher
    return {"day": lesson.day.isoformat(), "teacher": teacher and teacher.name, "free": max(class_.places - people, 0)}
