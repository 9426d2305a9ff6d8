from datetime import date

from growth.report import conversion


def test_a_late_payment_is_no_conversion(client):
    client.command(
        "INSERT INTO trials VALUES (1, 1, 'ads', '2026-02-01 12:00:00'), (2, 2, 'ads', '2026-02-01 12:00:00')"
    )
    client.command("INSERT INTO payments VALUES (1, '2026-02-04 00:00:00', 900), (2, '2026-03-01 00:00:00', 900)")
    assert conversion(client, date(2026, 2, 1), date(2026, 2, 28)) == [("ads", 2, 1, 2.5)]
