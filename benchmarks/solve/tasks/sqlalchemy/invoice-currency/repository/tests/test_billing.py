from billing.checkout import charge
from billing.models import Account, Invoice
from billing.resellers import import_statement


def test_checkout_uses_the_accounts_currency(session):
    session.add(Account(id=1, currency="EUR"))
    assert charge(session, 1, 900).currency == "EUR"


def test_a_statement_is_imported(session):
    session.add(Account(id=1, currency="EUR"))
    session.flush()
    import_statement(session, ["account,cents,currency", "1,900,CHF"])
    assert session.get_one(Invoice, 1).currency == "CHF"
