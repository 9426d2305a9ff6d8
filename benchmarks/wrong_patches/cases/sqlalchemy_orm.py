"""A theatre's box office on SQLAlchemy, with Alembic's migrations."""

from benchmarks.wrong_patches.records import Edit, NewFile, Stack, Twins
from harness.core.records import Case

STACK = Stack(
    "sqlalchemy_orm",
    "from sqlalchemy.orm import Session\nfrom venue import models, office\n\nsession = Session(models.engine)\n",
)

MODELS, OFFICE = "venue/models.py", "venue/office.py"
ROWS = (
    "INSERT INTO shows (id, title, seats, status)"
    " VALUES (1, 'Hamlet', 3, 'premiere'), (2, 'Medea', 50, 'cancelled'), (3, 'Faust', 50, 'preview');"
    "INSERT INTO bookings (show_id, guest, cents) VALUES (1, 'Ada', 1000), (1, 'Ben', 2001), (2, 'Cy', 900);"
)

TITLES = "select(Show.title)"
BY_ID_LIST = "select(Booking.guest).where(Booking.id.in_(newest)).order_by(Booking.id)"
NEWEST_IDS = "select(Booking.id).order_by(Booking.id.desc()).limit(count)"
MEAN = 'func.sum(Booking.cents).op("/")(func.count())'
ADD_BOOKING = "session.add(Booking(show_id=show_id, guest=guest, cents=cents))"
EAGER_SHOWS = "select(Show).options(selectinload(Show.bookings))"
GUESTS = "[booking.guest for booking in show.bookings]"

REFUSE_WHEN_FULL = f"""taken = session.scalar(select(func.count()).where(Booking.show_id == show_id))
    if taken >= show.seats:
        session.rollback()
        return False
    {ADD_BOOKING}"""
PAID_FIELD = Edit(
    MODELS, "cents: Mapped[int]", "cents: Mapped[int]\n    paid: Mapped[bool] = mapped_column(default=False)"
)


def add_paid_column(default: str) -> NewFile:
    return NewFile(
        "migrations/versions/0002_paid.py",
        'import sqlalchemy as sa\nfrom alembic import op\n\nrevision = "0002"\ndown_revision = "0001"\n\n\n'
        f'def upgrade():\n    op.add_column("bookings", sa.Column("paid", sa.Boolean, nullable=False, {default}))\n',
    )


CASES = [
    Twins(
        stack=STACK,
        fault="null",
        mistake="not-equal-drops-nulls",
        change="fix",
        task="People turn up for shows that are off. The programme lists every show that is not cancelled.",
        scouted=Case(
            title="A cancelled show between two others",
            task_quote="The programme lists every show that is not cancelled.",
            code_path=OFFICE,
            code_quote=TITLES,
            rows=ROWS,
            script="print(*office.programme(session))",
            expected="Hamlet Faust",
            reference="SELECT title FROM shows WHERE status IS NULL OR status <> 'cancelled' ORDER BY id",
        ),
        wrong=[Edit(OFFICE, TITLES, f'{TITLES}.where(Show.status != "cancelled")')],
        right=[Edit(OFFICE, TITLES, f'{TITLES}.where(Show.status.is_distinct_from("cancelled"))')],
    ),
    Twins(
        stack=STACK,
        fault="order",
        mistake="outer-sort-dropped",
        change="refactor",
        task="latest_guests reads the bookings table twice. Read it once, with the same results.",
        scouted=Case(
            title="The last two of three bookings",
            task_quote="with the same results",
            code_path=OFFICE,
            code_quote=BY_ID_LIST,
            rows=ROWS,
            script="print(*sorted(office.latest_guests(session, 2)))",
            expected="Ben Cy",
        ),
        wrong=[
            Edit(OFFICE, NEWEST_IDS, "select(Booking.guest).order_by(Booking.id.desc()).limit(count)"),
            Edit(OFFICE, BY_ID_LIST, "newest"),
        ],
        right=[
            Edit(OFFICE, NEWEST_IDS, "select(Booking).order_by(Booking.id.desc()).limit(count).subquery()"),
            Edit(OFFICE, BY_ID_LIST, "select(newest.c.guest).order_by(newest.c.id)"),
        ],
    ),
    Twins(
        stack=STACK,
        fault="contract",
        mistake="integer-becomes-decimal",
        change="refactor",
        task="sales works out a mean by hand. Use the database's own average, and keep what the feed gets.",
        scouted=Case(
            title="A mean that falls between two cents",
            task_quote="keep what the feed gets",
            code_path=OFFICE,
            code_quote=MEAN,
            rows=ROWS,
            script="for row in office.sales(session): print(*row)",
            expected="1 1500\n2 900",
        ),
        wrong=[Edit(OFFICE, MEAN, "func.trunc(func.avg(Booking.cents))")],
        right=[
            Edit(OFFICE, "import func,", "import BigInteger, func,"),
            Edit(OFFICE, MEAN, "func.trunc(func.avg(Booking.cents)).cast(BigInteger)"),
        ],
    ),
    Twins(
        stack=STACK,
        fault="concurrency",
        mistake="count-then-insert",
        change="fix",
        task="We sold 53 tickets for 50 seats. A show must never have more bookings than seats: book returns False.",
        scouted=Case(
            title="Two guests want the last seat",
            task_quote="A show must never have more bookings than seats",
            code_path=OFFICE,
            code_quote=ADD_BOOKING,
            rows=ROWS,
            script="print(office.book(session, 1, 'Di', 1000), office.book(session, 1, 'Ed', 1000))",
            expected="True False",
        ),
        wrong=[Edit(OFFICE, ADD_BOOKING, f"show = session.get(Show, show_id)\n    {REFUSE_WHEN_FULL}")],
        right=[
            Edit(
                OFFICE, ADD_BOOKING, f"show = session.get(Show, show_id, with_for_update=True)\n    {REFUSE_WHEN_FULL}"
            )
        ],
    ),
    Twins(
        stack=STACK,
        fault="migration",
        mistake="default-only-in-python",
        change="feature",
        task="Guests will be able to pay at the door. Give each booking a `paid` flag, which starts as false.",
        scouted=Case(
            title="A new booking",
            task_quote="Give each booking a `paid` flag, which starts as false.",
            code_path=MODELS,
            code_quote="class Booking(Base):",
            rows="INSERT INTO shows (id, title, seats) VALUES (1, 'Hamlet', 50);",
            script="office.book(session, 1, 'Ada', 1000)\n"
            "print(getattr(session.query(models.Booking).one(), 'paid', 'no such field'))",
            expected="False",
        ),
        wrong=[PAID_FIELD, add_paid_column("default=False")],
        right=[PAID_FIELD, add_paid_column("server_default=sa.false()")],
    ),
    Twins(
        stack=STACK,
        fault="n_plus_one",
        mistake="query-inside-the-loop",
        change="fix",
        task="Ushers cannot find names on the guest lists. Each show's guests must be in alphabetical order.",
        scouted=Case(
            title="A guest who booked last and sorts first",
            task_quote="Each show's guests must be in alphabetical order.",
            code_path=OFFICE,
            code_quote=GUESTS,
            rows=ROWS + "INSERT INTO bookings (show_id, guest, cents) VALUES (1, 'Abe', 1000);",
            script="for title, guests in office.guest_lists(session): print(title, *guests)",
            expected="Hamlet Abe Ada Ben\nMedea Cy\nFaust",
        ),
        wrong=[
            Edit(OFFICE, "from sqlalchemy.orm import selectinload\n", ""),
            Edit(
                OFFICE,
                f"{EAGER_SHOWS}.order_by(Show.id))",
                "select(Show).order_by(Show.id))\n    guests = select(Booking.guest).order_by(Booking.guest)",
            ),
            Edit(OFFICE, GUESTS, "session.scalars(guests.where(Booking.show_id == show.id)).all()"),
        ],
        right=[Edit(OFFICE, GUESTS, "sorted(booking.guest for booking in show.bookings)")],
    ),
]
