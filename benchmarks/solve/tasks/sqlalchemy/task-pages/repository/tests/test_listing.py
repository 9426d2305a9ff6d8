from datetime import date

from planner.listing import open_tasks
from planner.models import Task


def test_pages_follow_each_other(session):
    for title, urgency, day in [("paint", 0, 1), ("plaster", 1, 9), ("wire", 1, 2)]:
        session.add(Task(project="flat", title=title, urgency=urgency, due_on=date(2026, 6, day)))
    first, cursor = open_tasks(session, "flat", size=2)
    second, end = open_tasks(session, "flat", cursor, size=2)
    assert [task.title for task in [*first, *second]] == ["wire", "plaster", "paint"]
    assert end is None
