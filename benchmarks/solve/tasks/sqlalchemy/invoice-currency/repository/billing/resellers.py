import csv

from billing.models import Invoice


def import_statement(session, lines):
    """A reseller's weekly CSV file. Not all of them fill in the currency, or have that column."""
    for row in csv.DictReader(lines):
        account_id = int(row["account"])
        session.add(Invoice(account_id=account_id, cents=int(row["cents"]), currency=row.get("currency") or None))
    session.flush()
