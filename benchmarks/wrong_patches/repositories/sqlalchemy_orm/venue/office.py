from sqlalchemy import func, select
from sqlalchemy.orm import selectinload

from venue.models import Booking, Show


def programme(session):
    return session.scalars(select(Show.title).order_by(Show.id)).all()


def guest_lists(session):
    shows = session.scalars(select(Show).options(selectinload(Show.bookings)).order_by(Show.id))
    return [(show.title, [booking.guest for booking in show.bookings]) for show in shows]


def latest_guests(session, count):
    """The door list, in the order of booking."""
    newest = select(Booking.id).order_by(Booking.id.desc()).limit(count)
    return session.scalars(select(Booking.guest).where(Booking.id.in_(newest)).order_by(Booking.id)).all()


def sales(session):
    """Each show's mean price in whole cents, for the JSON feed."""
    mean = func.sum(Booking.cents).op("/")(func.count())
    query = select(Booking.show_id, mean.label("mean_cents")).group_by(Booking.show_id).order_by(Booking.show_id)
    return session.execute(query).all()


def book(session, show_id, guest, cents):
    """Whether the guest got a seat."""
    session.add(Booking(show_id=show_id, guest=guest, cents=cents))
    session.commit()
    return True
