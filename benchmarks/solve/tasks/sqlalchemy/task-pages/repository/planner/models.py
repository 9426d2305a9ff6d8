from datetime import date

from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Base(DeclarativeBase):
    pass


class Task(Base):
    __tablename__ = "tasks"

    id: Mapped[int] = mapped_column(primary_key=True)  # rises with each new task
    project: Mapped[str]
    title: Mapped[str]
    urgency: Mapped[int] = mapped_column(default=0)  # higher is more urgent
    due_on: Mapped[date | None]
    done: Mapped[bool] = mapped_column(default=False)
