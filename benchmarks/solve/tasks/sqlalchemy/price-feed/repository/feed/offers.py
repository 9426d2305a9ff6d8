from dataclasses import asdict, dataclass

from sqlalchemy import BigInteger, Column, Integer, MetaData, Table, Text, func
from sqlalchemy.dialects.postgresql import insert

offers = Table(
    "offers",
    MetaData(),
    Column("sku", Text, primary_key=True),
    Column("sequence", BigInteger, nullable=False),
    Column("cents", Integer),
    Column("stock", Integer),
)


@dataclass(frozen=True)
class Message:
    """The supplier sends only what changed. None leaves a field as it is."""

    sku: str
    sequence: int
    cents: int | None = None
    stock: int | None = None


def apply_batch(session, messages):
    """One worker imports the feed, a batch at a time."""
    if not messages:
        return
    statement = insert(offers).values([asdict(message) for message in messages])
    new = statement.excluded
    changes = {
        "sequence": new.sequence,
        "cents": func.coalesce(new.cents, offers.c.cents),
        "stock": func.coalesce(new.stock, offers.c.stock),
    }
    session.execute(statement.on_conflict_do_update(index_elements=["sku"], set_=changes))
