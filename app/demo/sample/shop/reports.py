"""What the finance dashboard shows."""

from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import psycopg

QUERIES = Path(__file__).parent / "queries"


class CustomerRevenue(NamedTuple):
    name: str
    revenue: Decimal
    items: int


def customer_revenue(connection: psycopg.Connection) -> list[CustomerRevenue]:
    query = (QUERIES / "customer_revenue.sql").read_bytes()
    return [CustomerRevenue(*row) for row in connection.execute(query)]
