import os
import unittest

import psycopg
from shop.reports import customer_revenue


class CustomerRevenueTest(unittest.TestCase):
    def setUp(self):
        self.database = psycopg.connect(os.environ["DATABASE_URL"])
        self.addCleanup(self.database.close)
        self.database.execute("INSERT INTO customers VALUES (1, 'Acme'), (2, 'Bolt')")

    def test_highest_revenue_comes_first(self):
        self.database.execute("INSERT INTO orders VALUES (1, 1, 10), (2, 2, 25)")
        self.database.execute("INSERT INTO order_items VALUES (1, 1, 1), (2, 2, 3)")
        self.assertEqual(customer_revenue(self.database), [("Bolt", 25, 3), ("Acme", 10, 1)])

    def test_customers_without_orders_are_listed(self):
        self.assertEqual(customer_revenue(self.database), [("Acme", 0, 0), ("Bolt", 0, 0)])
