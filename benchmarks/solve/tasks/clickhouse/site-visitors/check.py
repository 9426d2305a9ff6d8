import subprocess
import sys
from datetime import UTC, datetime, timedelta

from checking import BASE, new_migrations
from traffic.collector import flush
from traffic.dashboard import summary

NOW = datetime.now(UTC)


def apply(files):
    subprocess.run([sys.executable, "scripts/apply_sql.py", *files], check=True)


def view(days_ago, visitor, site=1, is_bot=False):
    return site, NOW - timedelta(days=days_ago), visitor, "/", is_bot


def test_history_and_new_views_are_right_without_the_raw_table(client):
    def between(first, last):
        return tuple(summary(client, 1, NOW.date() - timedelta(days=first), NOW.date() - timedelta(days=last)))

    for (name,) in client.query("SHOW TABLES").result_rows:
        client.command(f"DROP TABLE IF EXISTS `{name}` SYNC")
    apply(sorted(BASE.glob("migrations/*.sql")))
    client.insert("page_views", [view(200, 1), view(200, 2), view(200, 1)])
    client.command("TRUNCATE TABLE page_views")  # as the nightly job would
    client.insert("page_views", [view(3, 1), view(3, 2), view(2, 1), view(2, 9, is_bot=True), view(2, 5, site=2)])
    client.insert("page_views", [view(3, 1), view(1, 3)])

    apply(new_migrations())
    flush(client, [view(1, 3), view(1, 4), view(0, 8, is_bot=True)])
    flush(client, [view(0, 1), view(1, 4)])
    client.command("TRUNCATE TABLE page_views")

    for _ in ("before merges", "after merges"):
        assert [between(3, 3), between(3, 2), between(1, 1), between(30, 0)] == [(3, 2), (4, 2), (4, 2), (9, 4)]
        assert between(20, 10) == (0, 0)
        assert [between(200, 200)[0], between(365, 0)[0]] == [3, 12]
        stored = "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%Tree'"
        for (name,) in client.query(stored).result_rows:
            client.command(f"OPTIMIZE TABLE `{name}` FINAL")
