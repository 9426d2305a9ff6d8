from datetime import UTC, date, datetime

from traffic.collector import flush
from traffic.dashboard import summary


def test_summary(client):
    noon = datetime(2026, 9, 1, 12, tzinfo=UTC)
    flush(client, [(1, noon, 7, "/", False), (1, noon, 7, "/news", False), (1, noon, 8, "/", False)])
    assert summary(client, 1, date(2026, 9, 1), date(2026, 9, 30)) == (3, 2)
