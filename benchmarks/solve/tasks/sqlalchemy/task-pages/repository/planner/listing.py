import json
from datetime import date

from sqlalchemy import and_, or_, select

from planner.models import Task


def open_tasks(session, project, cursor=None, size=50):
    """One page of tasks, and the cursor for the next, which is None on the last page."""
    query = select(Task).where(Task.project == project, ~Task.done).order_by(Task.urgency.desc(), Task.due_on)
    if cursor:
        query = query.where(_after(cursor))
    tasks = session.scalars(query.limit(size + 1)).all()
    return tasks[:size], _cursor(tasks[size - 1]) if len(tasks) > size else None


def _cursor(task):
    return json.dumps([task.urgency, (task.due_on or date.max).isoformat()])


def _after(cursor):
    urgency, due_on = json.loads(cursor)
    later = Task.due_on > date.fromisoformat(due_on)
    return or_(Task.urgency < urgency, and_(Task.urgency == urgency, later))
