from pathlib import Path
from typing import NamedTuple

SQL = Path(__file__).parent / "sql"


class Totals(NamedTuple):
    name: str
    gifts: int
    donors: int
    raised: int
    refunded: int


def campaign_totals(db, tags=()):
    """The campaign list, with amounts in cents. `raised` is before refunds."""
    rows = db.execute((SQL / "campaign_totals.sql").read_text(), {"tags": list(tags)})
    return [Totals(*row) for row in rows]
