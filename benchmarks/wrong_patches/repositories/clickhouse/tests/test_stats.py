import os
import unittest

import clickhouse_connect
from traffic import stats


class StatsTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.client = clickhouse_connect.get_client(dsn=os.environ["CLICKHOUSE_URL"])
        for table in ("sites", "views"):
            cls.client.command(f"TRUNCATE TABLE {table}")
        cls.client.command("INSERT INTO sites VALUES (1, 'a.example', 1), (2, 'b.example', 1), (3, 'c.example', 1)")
        cls.client.command(
            "INSERT INTO views VALUES"
            " (1, '2024-05-01 09:00:00', 100), (1, '2024-05-02 10:00:00', 300), (2, '2024-05-01 11:00:00', 50)"
        )

    def test_the_busiest_site_comes_first(self):
        self.assertEqual([views for _, views in stats.busiest(self.client)], [2, 1])

    def test_mean_load(self):
        self.assertEqual(stats.mean_load(self.client, 1), 200)

    def test_daily(self):
        self.assertEqual([(day.day, views) for day, views in stats.daily(self.client, 1)], [(1, 1), (2, 1)])

    def test_directory(self):
        self.assertEqual([site["id"] for site in stats.directory(self.client)], [1, 2, 3])
