from pathlib import Path
from typing import NamedTuple


class Channel(NamedTuple):
    name: str
    trials: int
    converted: int
    days_to_pay: float | None


def conversion(client, first, last):
    """The trials that started on those days, by channel."""
    query = Path(__file__).with_name("conversion.sql").read_text()
    return [Channel(*row) for row in client.query(query, {"first": first, "last": last}).result_rows]
