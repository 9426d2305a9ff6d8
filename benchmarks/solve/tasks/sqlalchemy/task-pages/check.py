import itertools
from datetime import date

import pytest
from planner.listing import open_tasks
from planner.models import Task

DATES = (date(2026, 6, 1), date(2026, 6, 9), None)


@pytest.fixture
def expected(session):
    # Stored newest first, so that the table's own order is no help.
    kinds = list(enumerate(itertools.product(range(3), reversed(DATES), (0, 2, -1)), 1))
    for number, (_, due_on, urgency) in reversed(kinds):
        session.add(Task(id=number, project="flat", title="Imported", urgency=urgency, due_on=due_on))
        session.flush()
    session.add_all([Task(id=90, project="shed", title="Other"), Task(id=91, project="flat", title="Old", done=True)])
    session.commit()
    return [number for number, _ in sorted(kinds, key=lambda each: (-each[1][2], DATES.index(each[1][1]), each[0]))]


def scroll(session, size, meanwhile=lambda page: None):
    seen, cursor = [], None
    for _ in range(50):
        page, cursor = open_tasks(session, "flat", cursor, size)
        assert len(page) == size or (cursor is None and 0 < len(page) < size)
        seen += [task.id for task in page]
        if cursor is None:
            break
        meanwhile(page)
        session.commit()
    return seen


@pytest.mark.parametrize("size", [1, 2, 5, 27, 50])
def test_every_task_shows_once_and_in_order(session, expected, size):
    assert scroll(session, size) == expected


def test_the_last_task_seen_may_be_deleted(session, expected):
    assert scroll(session, 4, lambda page: session.delete(page[-1])) == expected


def test_tasks_may_be_added_above(session, expected):
    numbers = itertools.count(100)
    assert (
        scroll(session, 4, lambda _: session.add(Task(id=next(numbers), project="flat", title="New", urgency=9)))
        == expected
    )
