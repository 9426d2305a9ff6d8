from datetime import date

from sqlalchemy import ForeignKey
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship


class Base(DeclarativeBase):
    id: Mapped[int] = mapped_column(primary_key=True)


class Teacher(Base):
    __tablename__ = "teachers"

    name: Mapped[str]


class Class(Base):
    __tablename__ = "classes"

    title: Mapped[str]
    places: Mapped[int]
    teacher_id: Mapped[int | None] = mapped_column(ForeignKey("teachers.id"))
    teacher: Mapped[Teacher | None] = relationship()
    lessons: Mapped[list["Lesson"]] = relationship(order_by="(Lesson.day, Lesson.id)")


class Lesson(Base):
    __tablename__ = "lessons"

    class_id: Mapped[int] = mapped_column(ForeignKey("classes.id"))
    day: Mapped[date]
    called_off: Mapped[bool] = mapped_column(default=False)
    stand_in_id: Mapped[int | None] = mapped_column(ForeignKey("teachers.id"))
    stand_in: Mapped[Teacher | None] = relationship()
    reservations: Mapped[list["Reservation"]] = relationship()


class Reservation(Base):
    __tablename__ = "reservations"

    lesson_id: Mapped[int] = mapped_column(ForeignKey("lessons.id"))
    guests: Mapped[int | None]
    withdrawn: Mapped[bool] = mapped_column(default=False)

    @property
    def people(self):
        return 0 if self.withdrawn else 1 + (self.guests or 0)
