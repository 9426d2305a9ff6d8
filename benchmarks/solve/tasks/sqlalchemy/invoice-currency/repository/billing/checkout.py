from billing.models import Account, Invoice


def charge(session, account_id, cents, currency=None):
    """Customers abroad may pay in a currency other than their account's."""
    account = session.get_one(Account, account_id)
    invoice = Invoice(account_id=account.id, cents=cents, currency=currency or account.currency)
    session.add(invoice)
    session.flush()
    return invoice
