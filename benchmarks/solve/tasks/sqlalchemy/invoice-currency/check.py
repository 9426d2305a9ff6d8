import psycopg
from billing.models import Account, Invoice
from billing.resellers import import_statement
from checking import deploy_without_blocking, released_postgres
from sqlalchemy import select


def test_old_invoices_are_repaired_while_checkout_goes_on():
    url = released_postgres()
    with psycopg.connect(url) as db:
        db.execute("""
            INSERT INTO accounts VALUES (1, 'EUR'), (2, 'SEK');
            INSERT INTO invoices (account_id, cents, currency)
            SELECT 1 + n % 2, n, CASE WHEN n % 500 > 1 THEN 'USD' END FROM generate_series(1, 5000) n;
        """)
    deploy_without_blocking(url, ["invoices"])
    with psycopg.connect(url) as db:
        counts = db.execute("SELECT account_id, currency, count(*) FROM invoices GROUP BY 1, 2 ORDER BY 1, 2")
        assert counts.fetchall() == [(1, "EUR", 10), (1, "USD", 2490), (2, "SEK", 10), (2, "USD", 2490)]
        column = "SELECT attnotnull FROM pg_attribute WHERE attrelid = 'invoices'::regclass AND attname = 'currency'"
        assert db.execute(column).fetchone() == (True,)


def test_imports_fall_back_on_the_accounts_currency(session):
    session.add_all([Account(id=1, currency="EUR"), Account(id=2, currency="SEK")])
    session.commit()
    import_statement(session, ["account,cents,currency", "1,1,", "2,2,CHF"])
    import_statement(session, ["account,cents", "2,3"])
    assert session.scalars(select(Invoice.currency).order_by(Invoice.cents)).all() == ["EUR", "CHF", "SEK"]
